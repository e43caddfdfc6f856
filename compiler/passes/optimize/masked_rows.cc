// `where(arange(n) == i, y, x)` changes one row of x, but passes over all of it. If that is the
// next value of a loop's state x, this rule makes it an update of the row, in place. Anywhere else
// the update could take a copy, where the select would have fused with its neighbours.

#include "compiler/passes/passes.h"
#include "compiler/passes/rules.h"

namespace hlod::passes {
namespace {

/// An array that holds each element's coordinate along `dim`. If there is an `index`, it holds
/// whether the coordinate equals that scalar, or whether it differs.
struct RowMask {
  int64_t dim;
  Id index = hlo::kNone;
  bool is_equal = true;
};

bool holds_coordinates(const Shape& shape) {
  return is_integer(shape.element) && info(shape.element).bits >= 32 &&
         shape.elements() <= INT32_MAX;
}

std::optional<RowMask> as_row_mask(const hlo::Computation& code, Id id, int depth = 8) {
  const Instruction& in = code[id];
  const Ints& dims = in.shape->dims;
  if (in.op == Op::iota && holds_coordinates(*in.shape)) {
    return RowMask{in.attributes.number(Attr::index)};
  }
  if (depth == 0) return std::nullopt;
  if (in.op == Op::compare) {
    const auto direction = static_cast<hlo::Direction>(in.attributes.number(Attr::direction));
    if (direction != hlo::Direction::eq && direction != hlo::Direction::ne) return std::nullopt;
    for (const int side : {0, 1}) {
      const Instruction& other = code[in.operands[1 - side]];
      if (other.op != Op::broadcast || code[other.operands[0]].shape->rank() != 0) continue;
      const std::optional<RowMask> rows = as_row_mask(code, in.operands[side], depth - 1);
      if (!rows || rows->index != hlo::kNone) continue;
      return RowMask{rows->dim, other.operands[0], direction == hlo::Direction::eq};
    }
  }
  if (in.op != Op::convert && in.op != Op::broadcast && in.op != Op::reshape) return std::nullopt;
  std::optional<RowMask> mask = as_row_mask(code, in.operands[0], depth - 1);
  if (!mask) return std::nullopt;
  if (in.op == Op::convert) {
    return mask->index == hlo::kNone && holds_coordinates(*in.shape) ? mask : std::nullopt;
  }
  const IntSpan before = code[in.operands[0]].shape->dims;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    const bool is_same = in.op == Op::broadcast
                             ? in.attributes.list(Attr::dimensions)[mask->dim] == d
                             : product(IntSpan(dims).first(d)) == product(before.first(mask->dim));
    if (is_same && dims[d] == before[mask->dim]) return RowMask{d, mask->index, mask->is_equal};
  }
  return std::nullopt;
}

/// The row that a loop's body replaces in this part of its state, if that is all that it does.
std::optional<RowMask> replaced_row(const hlo::Computation& body, size_t part) {
  // A smaller array is passed over as quickly as a row is updated.
  constexpr int64_t kFewestElements = 1024, kFewestRows = 8;
  const Instruction& next = body[body[body.root].operands[part]];
  if (next.op != Op::select || next.shape->elements() < kFewestElements) return std::nullopt;
  const std::optional<RowMask> mask = as_row_mask(body, next.operands[0]);
  const bool keeps_others = mask && mask->index != hlo::kNone &&
                            next.operands[mask->is_equal ? 2 : 1] == body.parameters[part];
  return keeps_others && next.shape->dims[mask->dim] >= kFewestRows ? mask : std::nullopt;
}

/// An index out of bounds is clamped to a row in which the mask keeps every element.
Id select_in_row(Builder& b, const Instruction& select, Id state, int64_t dim, Id index) {
  Ints sizes = select.shape->dims;
  sizes[dim] = 1;
  Ids operands(1 + sizes.size(), b.splat(b.shape(index).element, {}, 0));
  operands[1 + dim] = index;
  Ids rows;
  for (const Id whole : select.operands) {
    operands[0] = whole;
    rows.push_back(b.add({Op::dynamic_slice,
                          b.array(b.shape(whole).element, sizes),
                          operands,
                          {{Attr::slice_sizes, sizes}}}));
  }
  operands[0] = b.elementwise(Op::select, std::move(rows));
  operands.insert(operands.begin(), state);
  return b.add({Op::dynamic_update_slice, select.shape, std::move(operands)});
}

}  // namespace

std::optional<Id> update_masked_rows(Builder& b, const Instruction& loop) {
  std::vector<std::pair<size_t, RowMask>> found;
  for (size_t part = 0; part < loop.operands.size(); ++part) {
    if (const auto mask = replaced_row(b.module().computations[loop.calls[1]], part)) {
      found.emplace_back(part, *mask);
    }
  }
  if (found.empty()) return std::nullopt;

  const hlo::Computation old = b.module().computations[loop.calls[1]];
  Builder body(b.module(), simplifications());
  Ids now(old.size());
  for (const Id id : old.parameters) now[id] = body.parameter(old[id].shape);
  const auto rebuilt = [&](Id id) {
    Instruction in = old[id];
    for (Id& operand : in.operands) operand = now[operand];
    body.set_origin(in.origin);
    return in;
  };
  for (Id id = 0; id < old.root; ++id) {
    if (old[id].op != Op::parameter) now[id] = body.add(rebuilt(id));
  }
  Ids results = rebuilt(old.root).operands;
  for (const auto& [part, mask] : found) {
    results[part] = select_in_row(body, rebuilt(old[old.root].operands[part]),
                                  now[old.parameters[part]], mask.dim, now[mask.index]);
  }
  Instruction faster = loop;
  faster.calls[1] = body.finish(body.tuple(std::move(results)));
  return b.add(std::move(faster));
}

}  // namespace hlod::passes
