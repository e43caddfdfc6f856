#include "compiler/ir/bounds.h"
#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// Checks that the operands from `first` on are start indices, and that `sizes` fit in operand 0.
void check_dynamic_box(const Check& c, int first, IntSpan sizes) {
  const Shape& x = c.array(0);
  c.require(c.operands() == first + x.rank(), "it needs one scalar start index for each dimension");
  for (int d = 0; d < x.rank(); ++d) {
    c.operand_is(first + d, c.array(first, kInteger).element, {});
    c.require(sizes[d] >= 0 && sizes[d] <= x.dims[d], "the slice does not fit in the operand");
  }
}

}  // namespace

void iota(const Check& c) { c.dimension(Attr::index, c.result_array().rank()); }

void broadcast(const Check& c) {
  const Shape& x = c.array(0);
  Ints dims = c.result_array().dims;
  c.list(Attr::dimensions, x.rank());
  const Ints& targets = c.dimensions(Attr::dimensions, c.result().rank());
  for (int d = 0; d < x.rank(); ++d) dims[targets[d]] = x.dims[d];
  c.result_is(x.element, dims);
}

void reshape(const Check& c) {
  c.require(c.array(0).elements() == c.result_array().elements(),
            "the operand and the result differ in their number of elements");
  c.result_is(c.array(0).element, c.result().dims);
}

void transpose(const Check& c) {
  const Shape& x = c.array(0);
  c.list(Attr::dimensions, x.rank());
  Ints dims;
  for (const int64_t d : c.dimensions(Attr::dimensions, x.rank())) dims.push_back(x.dims[d]);
  c.result_is(x.element, dims);
}

void slice(const Check& c) {
  const Shape& x = c.array(0);
  const Ints& starts = c.list(Attr::slice_starts, x.rank());
  const Ints& limits = c.list(Attr::slice_limits, x.rank());
  const Ints& strides = c.list(Attr::slice_strides, x.rank());
  Ints dims(x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    c.require(0 <= starts[d] && starts[d] <= limits[d] && limits[d] <= x.dims[d],
              "the slice is out of range");
    c.require(strides[d] > 0, "a stride must be positive");
    dims[d] = (limits[d] - starts[d] + strides[d] - 1) / strides[d];
  }
  c.result_is(x.element, dims);
}

void reverse(const Check& c) {
  c.dimensions(Attr::dimensions, c.array(0).rank());
  c.result_is(c.array(0));
}

void dynamic_slice(const Check& c) {
  const Ints& sizes = c.list(Attr::slice_sizes, c.array(0).rank());
  check_dynamic_box(c, 1, sizes);
  c.result_is(c.array(0).element, sizes);
}

void dynamic_update_slice(const Check& c) {
  const Shape& x = c.array(0);
  const Shape& update = c.array(1);
  c.require(update.element == x.element && update.rank() == x.rank(),
            "the update must have the operand's element type and rank");
  check_dynamic_box(c, 2, update.dims);
  c.result_is(x);
}

void concatenate(const Check& c) {
  const Shape& first = c.array(0);
  const int axis = c.dimension(Attr::dimensions, first.rank());
  Ints dims = first.dims;
  int64_t total = 0;
  for (int i = 0; i < c.operands(); ++i) {
    c.require(c.array(i).rank() == first.rank(), "the operands differ in rank");
    dims[axis] = c.array(i).dims[axis];
    c.operand_is(i, first.element, dims);
    total += dims[axis];
    c.require(total <= kMaxSize, "the result is too large");
  }
  dims[axis] = total;
  c.result_is(first.element, dims);
}

void pad(const Check& c) {
  const Shape& x = c.array(0);
  c.operand_is(1, x.element, {});
  const Ints& low = c.list(Attr::padding_low, x.rank());
  const Ints& high = c.list(Attr::padding_high, x.rank());
  const Ints& interior = c.list(Attr::padding_interior, x.rank());
  Ints dims(x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    c.require(interior[d] >= 0, "interior padding cannot be negative");
    dims[d] = padded_size(c, x.dims[d], low[d], high[d], interior[d]);
    c.require(dims[d] >= 0, "negative padding removes more elements than there are");
  }
  c.result_is(x.element, dims);
}

}  // namespace hlod::hlo::rules
