#include <algorithm>

#include "compiler/ir/bounds.h"
#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// Returns the number of positions that the window takes along each dimension of `base`.
Ints window_positions(const Check& c, IntSpan base) {
  const size_t rank = base.size();
  const Ints& size = c.list(Attr::window_size, rank);
  const Ints& stride = c.list(Attr::window_stride, rank);
  const Ints& low = c.list(Attr::padding_low, rank);
  const Ints& high = c.list(Attr::padding_high, rank);
  const Ints& window_dilation = c.list(Attr::window_dilation, rank);
  const Ints& base_dilation = c.list(Attr::base_dilation, rank);
  const Ints& reversal = c.list(Attr::window_reversal, rank);

  Ints padded(rank);
  Ints positions(rank);
  for (size_t d = 0; d < rank; ++d) {
    c.require(size[d] > 0 && stride[d] > 0 && window_dilation[d] > 0 && base_dilation[d] > 0,
              "a window's sizes, strides and dilations must be positive");
    c.require(reversal[d] == 0 || reversal[d] == 1, "rhs_reversal must be 0 or 1");
    // Unlike a pad, a window may crop more than there is. It then fits nowhere.
    padded[d] =
        std::max<int64_t>(padded_size(c, base[d], low[d], high[d], base_dilation[d] - 1), 0);
    const int64_t reach = padded_size(c, size[d], 0, 0, window_dilation[d] - 1);
    positions[d] = reach > padded[d] ? 0 : (padded[d] - reach) / stride[d] + 1;
  }
  const ElementType element = c.array(0).element;
  c.require(fits_size_limit(element, size), "the window is too large");
  c.require(fits_size_limit(element, padded), "the padded operand is too large");
  return positions;
}

/// Returns an array's sizes in the order of one of a convolution's lists of dimensions.
Ints in_label_order(const Check& c, Attr labels, const Shape& shape) {
  c.list(labels, shape.rank());
  Ints sizes;
  for (const int64_t d : c.dimensions(labels, shape.rank())) sizes.push_back(shape.dims[d]);
  return sizes;
}

}  // namespace

void reduce_window(const Check& c) {
  const ElementTypes elements = reduced_types(c);
  c.results_are(elements, window_positions(c, c.array(0).dims));
}

void select_and_scatter(const Check& c) {
  const Shape& x = c.array(0);
  c.operand_is(1, x.element, window_positions(c, x.dims));
  // The pass `expand` broadcasts the initial value to the result's shape.
  if (!c.is_flat || &c.operand(2) != &x) c.operand_is(2, x.element, {});
  c.scalar_callee_is(0, {x.element, x.element}, {ElementType::pred});
  c.reducer_is(1, {x.element});
  c.result_is(x);
}

void convolution(const Check& c) {
  const int rank = c.array(0).rank();
  c.require(rank >= 2 && c.array(1).rank() == rank && c.result_array().rank() == rank,
            "the input, the kernel and the result need the same rank, of 2 or more");
  const int spatial = rank - 2;
  c.require(spatial <= 10, "at most 10 spatial dimensions are supported");
  const Ints input = in_label_order(c, Attr::input_dims, c.array(0));
  const Ints kernel = in_label_order(c, Attr::kernel_dims, c.array(1));
  Ints output = in_label_order(c, Attr::output_dims, c.result());

  const int64_t feature_groups = c.number(Attr::feature_groups);
  const int64_t batch_groups = c.number(Attr::batch_groups);
  c.require(feature_groups > 0 && batch_groups > 0, "a group count must be positive");
  c.require(feature_groups == 1 || batch_groups == 1, "it cannot group both features and batches");
  c.require(input.back() % feature_groups == 0 && input.back() / feature_groups == kernel[spatial],
            "the input's features must be the kernel's input features times feature_group_count");
  c.require(input.front() % batch_groups == 0, "batch_group_count must divide the batch");
  c.require(kernel.back() % (feature_groups * batch_groups) == 0,
            "the group count must divide the kernel's output features");

  const Ints positions = window_positions(c, IntSpan(input).subspan(1, spatial));
  for (int d = 0; d < spatial; ++d) {
    c.require(c.list(Attr::window_size)[d] == kernel[d], "the window must have the kernel's size");
    output[d + 1] = positions[d];
  }
  output.front() = input.front() / batch_groups;
  output.back() = kernel.back();
  Ints dims(rank);
  for (int i = 0; i < rank; ++i) dims[c.list(Attr::output_dims)[i]] = output[i];
  c.result_is(c.result().element, dims);
}

}  // namespace hlod::hlo::rules
