#include "compiler/passes/spmd/layouts.h"

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/tuples.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

using NextFormat = std::vector<hlo::Format>::const_iterator;

bool any_is_reordered(const std::vector<hlo::Format>& formats, std::string_view role) {
  for (size_t i = 0; i < formats.size(); ++i) {
    if (!formats[i].problem.empty()) refuse("{}, of {} {}", formats[i].problem, role, i);
  }
  return std::ranges::any_of(formats, [](auto& format) { return !format.major_to_minor.empty(); });
}

/// The shape of a value as it lies in memory. `format` moves past those that it uses.
const Shape* stored_shape(hlo::Module& module, const Shape* shape, NextFormat& format) {
  if (shape->is_tuple()) {
    std::vector<const Shape*> members;
    for (const Shape* member : shape->members) {
      members.push_back(stored_shape(module, member, format));
    }
    return module.shapes.tuple(std::move(members));
  }
  const Ints& order = format++->major_to_minor;
  return order.empty() ? shape : module.shapes.array(shape->element, picked(shape->dims, order));
}

}  // namespace

void transpose_to_layouts(hlo::Module& module) {
  const bool reorders_parameters = any_is_reordered(module.parameter_formats, "parameter");
  if (!any_is_reordered(module.result_formats, "result") && !reorders_parameters) return;

  const hlo::Computation& old = module.entry();
  Builder b(module, {});
  // Transposes each array of a value by the next format, or by its inverse.
  const auto transposed = [&](Id value, NextFormat& format, bool is_inverse) {
    Ids arrays = unpack(b, value);
    for (Id& x : arrays) {
      const Ints& order = format++->major_to_minor;
      x = b.transpose(x, is_inverse ? inverse(order) : order);
    }
    std::span<const Id> leaves(arrays);
    return pack(b, b.shape(value), leaves);
  };

  Ids arguments;
  auto next = module.parameter_formats.cbegin();
  for (const Id id : old.parameters) {
    auto first = next;
    b.set_origin(old[id].origin);
    arguments.push_back(
        transposed(b.parameter(stored_shape(module, old[id].shape, first)), next, true));
  }
  const auto callee = static_cast<hlo::ComputationId>(module.computations.size()) - 1;
  b.set_origin(old[old.root].origin);
  const Id results = b.add({Op::call, old[old.root].shape, std::move(arguments), {}, {callee}});
  next = module.result_formats.cbegin();
  b.finish(transposed(results, next, false));
}

}  // namespace hlod::passes
