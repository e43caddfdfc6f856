// Chooses how a canonical convolution is computed.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/plan/op_class.h"
#include "compiler/products/arranger.h"
#include "proto/executable.pb.h"

namespace hlod::products {
namespace {

bool all_are(const Instruction& in, Attr attr, int64_t value) {
  return std::ranges::all_of(in.attributes.list(attr), [&](int64_t x) { return x == value; });
}

void set_item(Instruction& in, Attr attr, int64_t dim, int64_t value) {
  Ints items = in.attributes.list(attr);
  items[dim] = value;
  in.attributes.set(attr, std::move(items));
}

/// Writes out the padding that adds zeros to `input`. Any that cuts elements off stays in `in`.
Id padded(Builder& b, Id input, Instruction& in) {
  hlo::Attributes margins = in.attributes;
  for (const Attr side : {Attr::padding_low, Attr::padding_high}) {
    Ints added = in.attributes.list(side);
    Ints cut = added;
    for (int64_t& amount : added) amount = std::max<int64_t>(amount, 0);
    for (int64_t& amount : cut) amount = std::min<int64_t>(amount, 0);
    margins.set(side, std::move(added));
    in.attributes.set(side, std::move(cut));
  }
  return passes::pad_for_window(b, input, b.splat(in.shape->element, {}, 0), margins, 1);
}

/// A dimension along which the input is dilated, and which has few enough phases to write out.
std::optional<int64_t> dimension_with_phases(const Instruction& in) {
  constexpr int64_t kMostPhases = 64;
  const Ints& dilations = in.attributes.list(Attr::base_dilation);
  if (std::ranges::any_of(dilations, [](int64_t x) { return x > kMostPhases; }) ||
      dilations.size() > 4 || product(dilations) > kMostPhases) {
    return std::nullopt;
  }
  for (int64_t d = 0; d < std::ssize(dilations); ++d) {
    if (dilations[d] > 1 && in.attributes.list(Attr::window_stride)[d] == 1 &&
        in.attributes.list(Attr::window_dilation)[d] == 1) {
      return d;
    }
  }
  return std::nullopt;
}

}  // namespace

Term Arranger::convolution(Instruction in) const {
  constexpr int64_t kFewestLanes = 4;
  const ElementType type = in.shape->element;
  if (!machine.isa || !is_float(type)) return {b, b.add(std::move(in))};
  const Term input(b, in.operands[0]), kernel(b, in.operands[1]);
  const IntSpan result = in.shape->dims;
  const int64_t features = input.dims().back(), outputs = result.back();
  const int64_t taps = product(in.attributes.list(Attr::window_size));
  const int64_t positions = product(result.subspan(1, result.size() - 2));
  const bool has_groups = in.attributes.number(Attr::feature_groups) > 1;

  if (const std::optional<int64_t> dim = dimension_with_phases(in)) return by_phases(in, *dim);
  if (has_groups || !all_are(in, Attr::base_dilation, 1)) return with_packed_kernel(std::move(in));
  if (taps == 1 && all_are(in, Attr::window_stride, 1) && !passes::pads_or_dilates(in.attributes) &&
      features > 1 && result[0] * positions * outputs > 1) {
    const Term rows = input.reshape(Ints{result[0] * positions, features});
    return dot(rows, kernel.reshape(Ints{features, outputs})).reshape(result);
  }
  // The gradient of a kernel has a window as large as an image, and its batch is that image's
  // features, which lie last in memory.
  if (taps > 1 && b[input.id()].op == Op::transpose &&
      ((taps > positions && all_are(in, Attr::window_stride, 1)) ||
       b[input.id()].attributes.list(Attr::dimensions).front() == input.rank() - 1)) {
    return with_features_first(std::move(in));
  }
  // The library's vectors run along the output's features. A nest's can run along the image.
  if (machine.fuses && features == 1 && outputs < kFewestLanes &&
      all_are(in, Attr::window_stride, 1) &&
      std::ranges::none_of(
          in.attributes.list(Attr::padding_low), [](int64_t x) { return x < 0; })) {
    in.operands[0] = padded(b, input.id(), in);
    in.attributes.set(Attr::index, {0});
    return {b, b.add(std::move(in))};
  }
  return with_packed_kernel(std::move(in));
}

/// Where the input is dilated, as in a transposed convolution, most taps meet its holes. A phase is
/// the outputs whose positions leave one remainder. They meet the input with the same taps, and so
/// are a convolution with no holes.
Term Arranger::by_phases(const Instruction& in, int64_t dim) const {
  const Term input(b, in.operands[0]), kernel(b, in.operands[1]);
  const int64_t phases = in.attributes.list(Attr::base_dilation)[dim];
  const int64_t padding = in.attributes.list(Attr::padding_low)[dim];
  const int64_t length = in.shape->dims[dim + 1], each = (length + phases - 1) / phases;
  Ints dims = in.shape->dims;
  dims[dim + 1] = each;
  Ints stacked = dims;
  stacked.insert(stacked.begin() + dim + 2, 1);

  std::vector<Term> parts;
  for (int64_t phase = 0; phase < phases; ++phase) {
    const int64_t first = ((padding - phase) % phases + phases) % phases;
    const int64_t taps = (kernel.dims()[dim] - first + phases - 1) / phases;
    if (taps == 0) {
      parts.emplace_back(b, b.splat(input.type(), stacked, 0));
      continue;
    }
    Ints starts(kernel.rank()), strides(kernel.rank(), 1), sizes = kernel.dims();
    starts[dim] = first;
    strides[dim] = phases;
    sizes[dim] = taps;
    Instruction part = in;
    part.shape = b.array(input.type(), dims);
    part.operands[1] = b.add({Op::slice,
                              b.array(kernel.type(), sizes),
                              {kernel.id()},
                              {{Attr::slice_starts, starts},
                               {Attr::slice_limits, kernel.dims()},
                               {Attr::slice_strides, strides}}});
    const int64_t low = (padding - phase - first) / phases;
    set_item(part, Attr::base_dilation, dim, 1);
    set_item(part, Attr::window_size, dim, taps);
    set_item(part, Attr::padding_low, dim, low);
    set_item(part, Attr::padding_high, dim, each + taps - 1 - low - input.dims()[dim + 1]);
    parts.push_back(convolution(std::move(part)).reshape(stacked));
  }
  dims[dim + 1] = each * phases;
  return Term::concatenate(parts, dim + 2).reshape(dims).slice(dim + 1, 0, length);
}

/// The kernel library then reads both arrays as they lie. It has no padding in this form.
Term Arranger::with_features_first(Instruction in) const {
  const int rank = in.shape->rank();
  const Ints space = counting(rank - 2, 1), swapped = joined({{rank - 1}, space, {0}});
  const Ints output_dims = joined({{rank - 2}, counting(rank - 2), {rank - 1}});
  in.operands = {padded(b, b.transpose(in.operands[0], swapped), in),
                 b.transpose(in.operands[1], output_dims)};
  in.attributes.set(Attr::input_dims, swapped);
  in.attributes.set(Attr::kernel_dims, joined({space, {0, rank - 1}}));
  in.attributes.set(Attr::output_dims, output_dims);
  in.shape = b.array(in.shape->element, picked(in.shape->dims, inverse(output_dims)));
  return {b, b.transpose(b.add(std::move(in)), output_dims)};
}

/// Packs the kernel if that is done once, or if a nest has to copy the kernel in any case.
Term Arranger::with_packed_kernel(Instruction in) const {
  const Term input(b, in.operands[0]);
  Term kernel(b, in.operands[1]);
  const int64_t groups = in.attributes.number(Attr::feature_groups);
  const int64_t columns = in.shape->dims.back() / groups;
  const int64_t width = panel_columns(columns, input.type());
  if (width == 0) return {b, b.add(std::move(in))};

  const std::optional<Term> narrow_input = narrowed(input, ElementType::bf16);
  const std::optional<Term> narrow_kernel = narrowed(kernel, ElementType::bf16);
  const bool has_words = input.type() == ElementType::f32 && narrow_input && narrow_kernel &&
                         input.dims().back() / groups % 2 == 0;
  const Op maker = b[plan::without_reshapes(b.computation(), kernel.id())].op;
  if (has_words) {
    in.operands[0] = narrow_input->id();
    in.attributes.set(Attr::terms, {proto::Factors::BF16_PAIRS});
    kernel = *narrow_kernel;
  } else if (!is_steady() && !(has(maker, hlo::view) && columns % width == 0)) {
    return {b, b.add(std::move(in))};
  }
  const int64_t depth = product(kernel.dims()) / groups / columns;
  const Term matrices =
      groups == 1
          ? kernel.reshape(Ints{1, depth, columns})
          : Term(b, b.transpose(kernel.reshape(Ints{depth, groups, columns}).id(), {1, 0, 2}));
  in.operands[1] = in_panels(has_words ? in_words(matrices) : matrices, width).id();
  in.attributes.set(Attr::panel_columns, {width});
  return {b, b.add(std::move(in))};
}

}  // namespace hlod::products
