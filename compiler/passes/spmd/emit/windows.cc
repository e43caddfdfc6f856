// The ops that slide a window along a cut dimension. Each device gets its halos and its share of
// the padding, and then runs the op with no padding there.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/emit/local_op.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {
namespace {

/// The elements that the window's dimension `w` covers from `positions` neighbouring positions.
int64_t covered(const LocalOp& op, int64_t w, int64_t positions) {
  return (positions - 1) * op.list(Attr::window_stride)[w] +
         (op.list(Attr::window_size)[w] - 1) * op.list(Attr::window_dilation)[w] + 1;
}

/// The ranges that give each device a tile of the window's positions.
Ranges ranges_of_positions(const LocalOp& op, int64_t w, int64_t result_dim) {
  const int64_t tile = op.result_dims()[result_dim], size = op.results[0].whole->dims[result_dim];
  return {-op.list(Attr::padding_low)[w], tile * op.list(Attr::window_stride)[w],
          covered(op, w, tile), (size + tile - 1) / tile};
}

void add_halos(LocalOp& op, size_t number, CutDimension cut, int64_t w, const Ranges& ranges,
               const Term& fill) {
  const int64_t gap = op.list(Attr::base_dilation)[w] - 1;
  const Term spaced = dilate(op.device, op.operand(number), cut, gap, fill);
  op.operands[number] = fetch_range(op.device, spaced, cut, ranges, fill).id();
}

void drop_padding(LocalOp& op, int64_t w) {
  op.set(Attr::padding_low, w, 0);
  op.set(Attr::padding_high, w, 0);
  op.set(Attr::base_dilation, w, 1);
}

}  // namespace

void emit_reduce_window(LocalOp& op) {
  const std::optional<Op> fold = fold_op(op.graph.module.computations[op.calls[0]]);
  for (const CutDimension& cut : op.cut_dimensions(0, Factor::Role::shifted)) {
    for (size_t i = 0; i < op.results.size(); ++i) {
      // Without a fold, the row allows no padding, and so nothing is filled.
      const ElementType type = op.results[i].whole->element;
      op.operands[i] = op.operand(i).to(type).id();
      add_halos(op, i, cut, cut.dim, ranges_of_positions(op, cut.dim, cut.dim),
                op.device.scalar(type, identity_of(fold.value_or(Op::add), type)));
    }
    drop_padding(op, cut.dim);
  }
  op.apply();
}

void emit_convolution(LocalOp& op) {
  const Ints input = op.list(Attr::input_dims), kernel = op.list(Attr::kernel_dims),
             output = op.list(Attr::output_dims);
  const Term zero = op.device.scalar(op.whole(0).element, 0);
  for (const CutDimension& cut : op.cut_dimensions(0, Factor::Role::shifted)) {
    const int64_t w = position_in(input, cut.dim) - 1;
    add_halos(op, 0, cut, w, ranges_of_positions(op, w, output[w + 1]), zero);
    drop_padding(op, w);
  }
  // Where the kernel is cut, each device takes the input that its own taps meet.
  for (const CutDimension& cut : op.cut_dimensions(0, Factor::Role::folded)) {
    if (cut.dim == input.back()) continue;
    const int64_t w = position_in(input, cut.dim) - 1, taps = op.operand(1).dims()[kernel[w]];
    op.set(Attr::window_size, w, taps);
    add_halos(
        op, 0, cut, w,
        {-op.list(Attr::padding_low)[w], taps * op.list(Attr::window_dilation)[w],
         covered(op, w, op.whole(2).dims[output[w + 1]]), op.device.axes.count(cut.group.along)},
        zero);
    drop_padding(op, w);
  }
  // The groups are the row's first factor.
  for (const Attr attr : {Attr::batch_groups, Attr::feature_groups}) {
    const int64_t groups = op.attributes.number(attr);
    if (groups > 1 && !op.cuts.empty())
      op.set(attr, 0, op.device.axes.tile_size(groups, op.cuts[0]));
  }
  emit_product(op);
}

}  // namespace hlod::spmd
