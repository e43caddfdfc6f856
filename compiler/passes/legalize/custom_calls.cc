// The custom calls of compiler/ir/custom_calls.cc, expanded into plain ops.

#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

using hlo::CustomCallKind;

Term normal_cdf(const Term& x) { return (x / std::numbers::sqrt2).apply(Op::erf) * 0.5 + 0.5; }

Term normal_density(const Term& x) {
  return (x * x * -0.5).apply(Op::exponential) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

/// These replace each element with the sum, or the maximum, of its line along `axis`.
Term sums(const Term& x, int64_t axis) {
  return x.reduce(Op::add, 0, axis).repeat(axis, x.dims()[axis]);
}
Term maxima(const Term& x, int64_t axis) {
  return x.reduce(Op::maximum, -HUGE_VAL, axis).repeat(axis, x.dims()[axis]);
}

Term softmax(const Term& x, int64_t axis) {
  const Term weights = (x - maxima(x, axis)).apply(Op::exponential);
  return weights / sums(weights, axis);
}

/// Returns the index of the first largest element. A NaN counts as larger than any number.
Term arg_max(Builder& b, Term x, int64_t axis, const Shape& result) {
  if (x.type() == ElementType::pred) x = x.to(ElementType::u8);
  const int64_t length = x.dims()[axis];
  const Term is_best = (x == maxima(x, axis)) | (x != x);
  const Term places = where(is_best, Term::iota(b, result.element, x.dims(), axis), length);
  return places.reduce(Op::minimum, static_cast<double>(length), axis).reshape(result.dims);
}

/// Returns, for each pixel along one side of the resized image, the index of the nearest original
/// one.
Term nearest_pixels(Builder& b, const Instruction& in, int64_t original, int64_t resized) {
  const bool align_corners = in.attributes.list(Attr::config)[0] != 0;
  const bool half_pixel_centres = in.attributes.list(Attr::config)[1] != 0;
  const int ends = align_corners && resized > 1 ? 1 : 0;
  const double scale = static_cast<float>(original - ends) / static_cast<float>(resized - ends);
  const Term at =
      (Term::iota(b, ElementType::f32, Ints{resized}, 0) + (half_pixel_centres ? 0.5 : 0.0)) *
      scale;
  return at.apply(align_corners ? Op::round_nearest_afz : Op::floor)
      .to(ElementType::s64)
      .apply(Op::minimum, original - 1);
}

/// A resize is a gather along the height and another along the width. Its gradient is the two
/// matching scatters.
Term resize_nearest(Builder& b, const Instruction& in, Term image, bool is_gradient) {
  for (const int64_t side : {1, 2}) {
    Ints dims = image.dims();
    const int64_t from = std::exchange(dims[side], in.shape->dims[side]);
    const Shape* shape = b.array(image.type(), dims);
    hlo::Attributes indexing{{Attr::window_dims, other_dims(4, Ints{side})},
                             {Attr::collapsed_dims, {side}},
                             {Attr::index_map, {side}},
                             {Attr::index_vector_dim, {1}}};
    if (is_gradient) {
      const Ids operands = {b.splat(image.type(), dims, 0),
                            nearest_pixels(b, in, dims[side], from).id(), image.id()};
      image = {
          b, b.add({Op::scatter, shape, operands, indexing, {b.combiner(Op::add, image.type())}})};
    } else {
      const Id pixels = nearest_pixels(b, in, from, std::exchange(dims[side], 1)).id();
      indexing.set(Attr::slice_sizes, dims);
      image = {b, b.add({Op::gather, shape, {image.id(), pixels}, indexing})};
    }
  }
  return image;
}

}  // namespace

std::optional<Id> expand_custom_call(Builder& b, const Instruction& in) {
  if (is_host_call(in)) return std::nullopt;
  const auto operand = [&](int number) { return Term(b, in.operands[number]).widened(); };
  const auto result = [&](const Term& value) { return value.to(in.shape->element).id(); };
  const Term x = operand(0);
  const int64_t setting = in.attributes.number(Attr::config);
  const int64_t axis = setting < 0 ? setting + x.rank() : setting;
  switch (custom_call_of(in).kind) {
    case CustomCallKind::host_call:
    case CustomCallKind::host_effect:
    case CustomCallKind::identity: break;  // The flatten pass has removed these.
    case CustomCallKind::shard: return expand_shard(b, in);
    case CustomCallKind::assemble: return expand_assemble(b, in);
    case CustomCallKind::attention:
    case CustomCallKind::attention_backward:
    case CustomCallKind::cholesky:
    case CustomCallKind::lu:
    case CustomCallKind::tridiagonal_solve: break;  // Their kernels take them as they are.
    case CustomCallKind::qr: return expand_qr(b, in);
    case CustomCallKind::householder_product: return expand_householder_product(b, in);
    case CustomCallKind::eigh: return expand_eigh(b, in);
    case CustomCallKind::svd: return expand_svd(b, in);
    case CustomCallKind::top_k:
      return b.add({Op::topk,
                    in.shape,
                    in.operands,
                    {{Attr::k, {in.shape->members[0]->dims.back()}}, {Attr::largest, {1}}}});
    case CustomCallKind::resize_nearest:
      return result(resize_nearest(b, in, {b, in.operands[0]}, false));
    case CustomCallKind::resize_nearest_grad: return result(resize_nearest(b, in, x, true));
    case CustomCallKind::gelu: return result(x * normal_cdf(x));
    case CustomCallKind::gelu_backward: return result(normal_cdf(x) + x * normal_density(x));
    case CustomCallKind::softmax: return result(softmax(x, axis));
    case CustomCallKind::softmax_backward:
      return result(operand(1) * (x - sums(x * operand(1), axis)));
    case CustomCallKind::arg_max: return result(arg_max(b, x, axis, *in.shape));
  }
  return std::nullopt;
}

}  // namespace hlod::passes
