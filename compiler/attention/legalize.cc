// Brings each call of attention into the form that suits its kernel.

#include <cfloat>

#include "compiler/attention/passes.h"
#include "compiler/attention/spell_out.h"
#include "compiler/ir/attention.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/legalize/matrices.h"
#include "compiler/plan/fusion/indexer.h"

namespace hlod::passes {
namespace {

using hlo::Attention;

bool is_read_by_kernel(ElementType type) {
  using enum ElementType;
  return type == f32 || type == bf16 || type == f16 || type == pred;
}

/// The kernel widens narrow floats as it reads them, so a cache of keys is never copied for that.
Id as_stored(Builder& b, Id x) {
  const ElementType type = b.shape(x).element;
  if (!is_read_by_kernel(type)) return b.convert(x, ElementType::f32);
  Ids views;
  Id source = x;
  for (; plan::is_static_view(b[source].op); source = b[source].operands[0]) {
    views.push_back(source);
  }
  if (type != ElementType::f32 || b[source].op != Op::convert) return x;
  Id narrow = b[source].operands[0];
  const ElementType stored = b.shape(narrow).element;
  if (!is_float(stored) || !is_read_by_kernel(stored)) return x;
  for (; !views.empty(); views.pop_back()) {
    Instruction view = b[views.back()];
    view.shape = b.array(stored, view.shape->dims);
    view.operands = {narrow};
    narrow = b.add(std::move(view));
  }
  return narrow;
}

/// Makes each `copies` consecutive heads of queries one group.
const Shape* regrouped(Builder& b, const Shape& by_query, int64_t copies) {
  Ints dims = by_query.dims;
  dims[2] /= copies;
  dims[3] *= copies;
  return b.array(by_query.element, dims);
}

/// Models often repeat each head of keys and values for its group, which would be a copy. This
/// removes the repeats from the call, and returns how many there were.
int64_t group_repeated_heads(Builder& b, Instruction& call) {
  const int64_t heads = b.shape(call.operands[Attention::key]).dims[2];
  const auto split = [&](int number, int64_t copies) {
    const Term x(b, call.operands[number]);
    return x.reshape(Ints{x.dims()[0], x.dims()[1], heads / copies, copies, x.dims()[3]});
  };
  const auto repeats = [&](int number, int64_t copies) {
    return plan::as_strided(b.computation(), split(number, copies).id()).strides[3] == 0;
  };
  constexpr int64_t kLargestGroup = 256;
  for (int64_t copies = std::min(heads, kLargestGroup); copies > 1; --copies) {
    if (heads % copies != 0 || !repeats(Attention::key, copies) ||
        !repeats(Attention::value, copies)) {
      continue;
    }
    for (const int i : {Attention::key, Attention::value}) {
      call.operands[i] = split(i, copies).at(3, 0).id();
    }
    for (const int i : {Attention::query, Attention::bias, Attention::mask}) {
      Id& x = call.operands[i];
      x = b.reshape(x, regrouped(b, b.shape(x), copies)->dims);
    }
    return copies;
  }
  return 1;
}

/// A few queries against many keys would keep few threads busy, so the keys are cut into pieces.
/// Their number depends on the shapes alone, since it changes the order of the sums.
int64_t pieces_of_keys(const Builder& b, const Instruction& call) {
  constexpr int64_t kUnitsWanted = 64, kRowsPerUnit = 64, kShortestPiece = 1024;
  const Ints& dims = b.shape(call.operands[Attention::bias]).dims;
  const int64_t units = dims[0] * dims[2] * ((dims[1] * dims[3] - 1) / kRowsPerUnit + 1);
  if (Attention(call).is_causal) return 1;
  return std::max<int64_t>(std::min(kUnitsWanted / units, dims[4] / kShortestPiece), 1);
}

/// Calls the kernel on each piece of the keys, and weighs their results together.
Ids attend_in_pieces(Builder& b, Instruction call, std::vector<const Shape*> shapes,
                     int64_t pieces) {
  const bool zeroes_empty_rows = Attention(call).zeroes_empty_rows;
  for (const Shape*& shape : shapes) {
    shape = b.array(shape->element, joined({{pieces}, shape->dims}));
  }
  call.attributes.set(Attr::index, {pieces});
  call.attributes.set(Attr::config, {/*is_causal=*/0, /*zeroes_empty_rows=*/1});
  const Ids each = add_with_results(b, std::move(call), shapes);
  const Term results(b, each[0]), peaks(b, each[1]), totals(b, each[2]);
  const Term peak = peaks.reduce(Op::maximum, -FLT_MAX, 0);
  const Term weights = totals * (peaks - peak.repeat(0, pieces)).apply(Op::exponential);
  const Term total = weights.reduce(Op::add, 0, 0);
  const Term divisor = zeroes_empty_rows ? where(total == 0, 1, total) : total;
  const Term shares = (weights / divisor.repeat(0, pieces)).repeat(5, results.dims()[5]);
  return {(results * shares).reduce(Op::add, 0, 0).id(), peak.id(), total.id()};
}

Id for_kernel(Builder& b, Instruction call) {
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const bool must_be_wide = i == Attention::scale || i == Attention::fill ||
                              i == Attention::log_total || i == Attention::along;
    if (!must_be_wide) call.operands[i] = as_stored(b, call.operands[i]);
  }
  if (Attention(call).is_backward) return b.add(std::move(call));

  const std::vector<const Shape*>& wanted = call.shape->members;
  const int64_t copies = group_repeated_heads(b, call);
  std::vector<const Shape*> shapes;
  for (const Shape* shape : wanted) shapes.push_back(regrouped(b, *shape, copies));
  const int64_t pieces = pieces_of_keys(b, call);
  Ids results =
      pieces > 1 ? attend_in_pieces(b, call, shapes, pieces) : add_with_results(b, call, shapes);
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.reshape(results[i], wanted[i]->dims);
  return b.tuple(std::move(results));
}

}  // namespace

void legalize_attention(hlo::Module& module, bool has_kernel) {
  if (std::ranges::none_of(module.computations, [](const hlo::Computation& code) {
        return std::ranges::any_of(code.instructions, hlo::is_attention);
      })) {
    return;
  }
  rewrite(module, {}, [&](Builder& b, Instruction in, hlo::ComputationId, Id) {
    if (!is_attention(in)) return b.add(std::move(in));
    const bool suits_kernel =
        has_kernel && b.shape(in.operands[Attention::scale]).element == ElementType::f32 &&
        std::ranges::none_of(in.operands, [&](Id x) { return b.shape(x).elements() == 0; });
    return suits_kernel ? for_kernel(b, std::move(in)) : spell_out_attention(b, in);
  });
}

}  // namespace hlod::passes
