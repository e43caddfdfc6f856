#include "compiler/passes/spmd/decompositions.h"

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {
namespace {

using namespace passes;

Rewrite* expansion_of(const Instruction& in) {
  using enum hlo::CustomCallKind;
  switch (in.op) {
    case Op::batch_norm_inference: return expand_batch_norm_inference;
    case Op::batch_norm_training: return expand_batch_norm_training;
    case Op::batch_norm_grad: return expand_batch_norm_grad;
    // The bits are a function of each element's position, so each device can make its own.
    case Op::rng_bit_generator:
      return is_sub_byte(in.shape->members[1]->element) ? nullptr : expand_rng_bit_generator;
    case Op::custom_call:
      for (const auto kind : {gelu, gelu_backward, softmax, softmax_backward, arg_max}) {
        if (custom_call_of(in).kind == kind) return expand_custom_call;
      }
      return nullptr;
    default: return nullptr;
  }
}

/// JAX writes `x.at[1:-1].set(y)` as a scatter of one window at a constant place. As a slice, it
/// can stay cut along the dimensions of its window.
struct OneWindow {
  static std::optional<OneWindow> find(const Graph& graph, const Instruction& in,
                                       const ValueIds& operands) {
    if (in.op != Op::scatter || operands.size() != 3) return std::nullopt;
    const Shape &whole = *graph[operands[0]].shape, &update = *graph[operands[2]].shape;
    const Ints& index_map = in.attributes.list(Attr::index_map);
    if (in.shape != &whole || update.element != whole.element ||
        std::ssize(in.attributes.list(Attr::window_dims)) != update.rank()) {
      return std::nullopt;
    }
    OneWindow window{Ints(whole.rank()), update.dims};
    for (const int64_t dim : in.attributes.list(Attr::collapsed_dims)) {
      window.sizes.insert(window.sizes.begin() + dim, 1);
    }
    for (int64_t i = 0; i < std::ssize(index_map); ++i) {
      window.starts[index_map[i]] = graph.integer_at(operands[1], i).value_or(-1);
    }
    for (int d = 0; d < whole.rank(); ++d) {
      if (window.starts[d] < 0 || window.starts[d] > whole.dims[d] - window.sizes[d]) return {};
    }
    return window;
  }

  Id update(Builder& b, const Instruction& scatter) const {
    const Id whole = scatter.operands[0];
    Id piece = b.reshape(scatter.operands[2], sizes);
    if (!gives_second_operand(b.module().computations[scatter.calls[0]])) {
      Ints limits = starts;
      for (size_t d = 0; d < limits.size(); ++d) limits[d] += sizes[d];
      const Ids both = {b.slice(whole, starts, limits), piece};
      const std::optional<Op> plain = plain_op(b.module().computations[scatter.calls[0]]);
      piece = plain ? b.elementwise(*plain, both)
                    : b.add({Op::map, &b.shape(piece), both, {}, scatter.calls});
    }
    Ids operands = {whole, piece};
    for (const int64_t start : starts) {
      operands.push_back(b.splat(ElementType::s64, {}, static_cast<double>(start)));
    }
    return b.add({Op::dynamic_update_slice, scatter.shape, operands});
  }

  Ints starts, sizes;
};

}  // namespace

std::optional<hlo::ComputationId> decompose(Graph& graph, const Instruction& instruction,
                                            const ValueIds& operands) {
  Rewrite* const expansion = expansion_of(instruction);
  const std::optional<OneWindow> window = OneWindow::find(graph, instruction, operands);
  if (!expansion && !window) return std::nullopt;
  Builder b(graph.module, {});
  Instruction in = instruction;
  for (size_t i = 0; i < operands.size(); ++i)
    in.operands[i] = b.parameter(graph[operands[i]].shape);
  const size_t first_new = graph.module.computations.size();
  const Id root = window ? window->update(b, in) : expansion(b, in).value();
  for (size_t i = first_new; i < graph.module.computations.size(); ++i) {
    return_bare_scalar(graph.module.computations[i]);
  }
  return b.finish(root);
}

void find_roll(Graph& graph, Node& node) {
  if (node.instruction.op != Op::concatenate || node.operands.size() != 2) return;
  const Node *end = graph[node.operands[0]].maker, *start = graph[node.operands[1]].maker;
  if (!end || !start || end->operands != start->operands) return;
  const int64_t dim = node.instruction.attributes.number(Attr::dimensions);
  const int64_t roll = graph[node.operands[1]].shape->dims[dim];
  const auto begins_at = [&](const Instruction& slice, int64_t first) {
    Ints starts(slice.shape->rank());
    if (slice.op == Op::slice) starts[dim] = first;
    return slice.op == Op::slice && slice.attributes.list(Attr::slice_starts) == starts &&
           slice.attributes.list(Attr::slice_strides) == Ints(starts.size(), 1);
  };
  if (!begins_at(start->instruction, 0) || !begins_at(end->instruction, roll) || roll == 0 ||
      graph[end->operands[0]].shape != node.instruction.shape) {
    return;
  }
  node.roll = roll;
  node.operands = end->operands;
  ++graph[node.operands[0]].uses;
}

}  // namespace hlod::spmd
