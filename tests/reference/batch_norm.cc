#include <bit>
#include <cmath>

#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

using PerFeature = std::vector<Real>;
/// Computes a value for the element of operand 0 at `index`, which belongs to feature `f`.
using Formula = std::function<Real(const Ints& index, int64_t f)>;

/// The arithmetic that the three ops share.
class BatchNorm {
 public:
  explicit BatchNorm(const Step& step)
      : step_(step), type_(step.operand(0).type), dim_(step.number(Attr::index)) {}

  Real x(const Ints& index) const { return step_.operand(0).get(index).real(); }
  Real terms() const { return static_cast<Real>(type_.elements()) / type_.dims[dim_]; }
  Real deviation(Real variance) const {
    const auto epsilon = static_cast<uint32_t>(step_.number(Attr::epsilon));
    return std::sqrt(variance + std::bit_cast<float>(epsilon));
  }

  PerFeature operand(int i) const {
    PerFeature values(type_.dims[dim_]);
    for (int64_t f = 0; f < std::ssize(values); ++f) values[f] = step_.operand(i).get(f).real();
    return values;
  }
  PerFeature sums(const Formula& term, Real divisor = 1) const {
    PerFeature totals(type_.dims[dim_]);
    for_each_index(type_.dims,
                   [&](const Ints& index) { totals[index[dim_]] += term(index, index[dim_]); });
    for (Real& total : totals) total /= divisor;
    return totals;
  }

  Array array_of(const Formula& element) const {
    Array result = tabulate(type_, [&](const Ints& index) {
      return rounded(type_.element, element(index, index[dim_]));
    });
    result.accuracy = Accuracy::per_array;
    return result;
  }
  Array array_of(const PerFeature& values) const {
    Array result = tabulate({type_.element, {type_.dims[dim_]}}, [&](const Ints& index) {
      return rounded(type_.element, values[index[0]]);
    });
    result.accuracy = Accuracy::per_array;
    return result;
  }
  Array normalised(const PerFeature& mean, const PerFeature& variance) const {
    const PerFeature scale = operand(1), offset = operand(2);
    return array_of([&](const Ints& index, int64_t f) {
      return (x(index) - mean[f]) / deviation(variance[f]) * scale[f] + offset[f];
    });
  }

 private:
  const Step& step_;
  const ArrayType& type_;
  int64_t dim_;
};

}  // namespace

Arrays batch_norm_inference(const Step& step) {
  const BatchNorm norm(step);
  return {norm.normalised(norm.operand(3), norm.operand(4))};
}

Arrays batch_norm_training(const Step& step) {
  const BatchNorm norm(step);
  const PerFeature mean =
      norm.sums([&](const Ints& index, int64_t) { return norm.x(index); }, norm.terms());
  const PerFeature variance =
      norm.sums([&](const Ints& index, int64_t f) { return std::pow(norm.x(index) - mean[f], 2); },
                norm.terms());
  return {norm.normalised(mean, variance), norm.array_of(mean), norm.array_of(variance)};
}

Arrays batch_norm_grad(const Step& step) {
  const BatchNorm norm(step);
  const PerFeature scale = norm.operand(1), mean = norm.operand(2), variance = norm.operand(3);
  const Formula gradient = [&](const Ints& index, int64_t) {
    return step.operand(4).get(index).real();
  };
  const Formula standardised = [&](const Ints& index, int64_t f) {
    return (norm.x(index) - mean[f]) / norm.deviation(variance[f]);
  };
  const PerFeature of_offset = norm.sums(gradient);
  const PerFeature of_scale = norm.sums(
      [&](const Ints& index, int64_t f) { return gradient(index, f) * standardised(index, f); });
  const Formula of_operand = [&](const Ints& index, int64_t f) {
    const Real shared = (of_offset[f] + standardised(index, f) * of_scale[f]) / norm.terms();
    return scale[f] / norm.deviation(variance[f]) * (gradient(index, f) - shared);
  };
  return {norm.array_of(of_operand), norm.array_of(of_scale), norm.array_of(of_offset)};
}

}  // namespace hlod::reference
