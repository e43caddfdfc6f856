// Removes empty arrays. An op that makes one is a constant, and an op that reads one has a known
// result. This rule comes first in each pass, so that no other rule has to handle a size of 0.

#include <algorithm>

#include "compiler/passes/rules.h"

namespace hlod::passes {
namespace {

bool is_empty(const Shape& shape) { return shape.is_array() && shape.elements() == 0; }

}  // namespace

std::optional<Id> drop_empty_arrays(Builder& b, const Instruction& in) {
  if (in.op == Op::constant || in.op == Op::tuple || in.op == Op::while_loop ||
      in.op == Op::conditional || in.op == Op::opt_barrier) {
    return std::nullopt;
  }
  if (in.shape->is_array()
          ? is_empty(*in.shape)
          : std::ranges::all_of(in.shape->members, [](const Shape* s) { return is_empty(*s); })) {
    return for_each_result(b, *in.shape,
                           [&](size_t, const Shape& shape) { return b.constant(&shape, ""); });
  }
  const auto empty = [&](Id id) { return is_empty(b.shape(id)); };
  if (std::ranges::none_of(in.operands, empty)) return std::nullopt;
  const auto filled_from = [&](size_t first) {
    return for_each_result(b, *in.shape, [&](size_t i, const Shape& shape) {
      return b.broadcast(in.operands[first + i], shape.dims);
    });
  };
  switch (in.op) {
    case Op::reduce: return filled_from(in.operands.size() / 2);
    case Op::pad: return filled_from(1);
    case Op::select_and_scatter: return filled_from(2);
    case Op::concatenate: {
      Instruction rest = in;
      std::erase_if(rest.operands, empty);
      return b.add(std::move(rest));
    }
    case Op::scatter:
    case Op::dynamic_update_slice:
      // An empty vector of indices still places a window, at the origin.
      if (in.op == Op::scatter && !empty(in.operands.back())) return std::nullopt;
      return for_each_result(b, *in.shape, [&](size_t i, const Shape&) { return in.operands[i]; });
    case Op::gather:
      if (!empty(in.operands[0])) return std::nullopt;
      [[fallthrough]];
    case Op::dot:
    case Op::convolution: return b.splat(in.shape->element, in.shape->dims, 0);
    default: return std::nullopt;
  }
}

}  // namespace hlod::passes
