#include "runtime/ffi/lapack/lapack.h"

#include <algorithm>
#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/ffi/lapack/openblas.h"
#include "runtime/ffi/lapack/routines.h"
#include "support/error.h"

namespace hlod::lapack {
namespace {

using Arguments = google::protobuf::RepeatedPtrField<proto::ForeignCall::Argument>;

std::vector<ArrayType> types_of(const Arguments& arguments) {
  std::vector<ArrayType> types;
  for (const proto::ForeignCall::Argument& argument : arguments) {
    const auto& dims = argument.array().dims();
    types.push_back(
        {static_cast<ElementType>(argument.array().type()), {dims.begin(), dims.end()}});
    checked_product("an array of a foreign call", types.back().dims);
  }
  return types;
}

std::optional<int64_t> integer_attribute(const proto::ForeignCall& spec, std::string_view name) {
  for (const proto::ForeignCall::Attribute& attribute : spec.attributes()) {
    int64_t value = 0;
    if (attribute.name() != name || attribute.kind() != proto::ForeignCall::Attribute::SCALAR ||
        attribute.value().size() > sizeof value) {
      continue;
    }
    std::memcpy(&value, attribute.value().data(), attribute.value().size());
    return value;
  }
  return std::nullopt;
}

std::vector<Array> arrays_of(const Arguments& arguments, int64_t batch) {
  std::vector<Array> arrays;
  for (const ArrayType& type : types_of(arguments)) {
    arrays.push_back({type, arguments[static_cast<int>(arrays.size())].buffer(),
                      type.bytes() / std::max<int64_t>(batch, 1)});
  }
  return arrays;
}

/// A unit of work is one problem of the batch.
class LapackKernel final : public Kernel {
 public:
  explicit LapackKernel(Site site) : site_(std::move(site)) {
    const Problem& p = site_.problem;
    units_ = std::max<int64_t>(p.batch, 1);
    cycles_ = checked_product("a call of LAPACK", {p.batch, p.m, p.n, std::min(p.m, p.n) + 20});
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    Call call(site_, buffers);
    for (int64_t i = begin; i < end; ++i) {
      call.move_to(i);
      call.batch == 0 || call.m == 0 || call.n == 0 ? call.clear_results() : solve(call);
    }
  }

 private:
  Site site_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const proto::ForeignCall& spec) {
  if (!is_target(spec.target())) return nullptr;
  const std::optional<Problem> problem =
      match(spec.target(), types_of(spec.operands()), types_of(spec.results()),
            [&](std::string_view name) { return integer_attribute(spec, name); });
  if (!problem) {
    refuse("a call of {} does not fit that routine, which {}", spec.target(),
           describe_signature(spec.target()));
  }
  if (std::max(problem->m, problem->n) > INT32_MAX) {
    refuse("a matrix of {} by {} is too large for {}, which counts in 32 bits", problem->m,
           problem->n, spec.target());
  }
  return std::make_unique<LapackKernel>(
      Site{*problem, find_function(name_of(problem->routine, problem->type)),
           arrays_of(spec.operands(), problem->batch), arrays_of(spec.results(), problem->batch)});
}

}  // namespace hlod::lapack
