#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

/// An element of an operand, decoded once since it is multiplied many times. Only one member is
/// used: `whole` for a result that is an integer or a predicate, and otherwise `number`.
struct Factor {
  uint64_t whole = 0;
  std::complex<double> number;
};

/// Returns the elements of `x` in row-major order, after transposing it by `order`.
std::vector<Factor> factors_of(const Array& x, const Ints& order, ElementType result) {
  const bool is_whole = !is_float(component_type(result));
  std::vector<Factor> factors;
  Ints from(order.size());
  for_each_index(picked(x.type.dims, order), [&](const Ints& index) {
    for (size_t d = 0; d < from.size(); ++d) from[order[d]] = index[d];
    Factor& factor = factors.emplace_back();
    if (is_whole) {
      factor.whole = converted(x.get(from), result).integer();
    } else {
      factor.number = x.get(from).complex();
    }
  });
  return factors;
}

class SumOfProducts {
 public:
  explicit SumOfProducts(ElementType type) : type_(type), kind_(info(type).kind) {}

  void add(const Factor& x, const Factor& y) {
    const Complex a = x.number, b = y.number;
    if (kind_ == TypeKind::floating) {
      real_ += a.real() * b.real();
    } else if (kind_ == TypeKind::complex) {
      real_ += a.real() * b.real() - a.imag() * b.imag();
      imaginary_ += a.real() * b.imag() + a.imag() * b.real();
    } else {
      whole_ += x.whole * y.whole;
    }
  }

  Scalar total() const {
    return is_float(component_type(type_)) ? rounded(type_, Complex(real_, imaginary_))
                                           : wrapped(type_, whole_);
  }

 private:
  ElementType type_;
  TypeKind kind_;
  uint64_t whole_ = 0;
  Real real_ = 0, imaginary_ = 0;
};

/// An operand of a dot as a batch of matrices, each of which has a row for every free index.
struct DotOperand {
  DotOperand(const Step& step, int i, Attr batch_attr, Attr contracting_attr) {
    const Array& x = step.operand(i);
    const Ints &batch = step.list(batch_attr), &contracting = step.list(contracting_attr);
    const Ints free = other_dims(x.type.rank(), joined({batch, contracting}));
    batches = product(picked(x.type.dims, batch));
    rows = product(picked(x.type.dims, free));
    terms = product(picked(x.type.dims, contracting));
    factors = factors_of(x, joined({batch, free, contracting}), step.result().element);
  }
  const Factor& operator()(int64_t batch, int64_t row, int64_t term) const {
    return factors[(batch * rows + row) * terms + term];
  }

  int64_t batches, rows, terms;
  std::vector<Factor> factors;
};

}  // namespace

Arrays dot(const Step& step) {
  const DotOperand lhs(step, 0, Attr::lhs_batch, Attr::lhs_contracting);
  const DotOperand rhs(step, 1, Attr::rhs_batch, Attr::rhs_contracting);
  Array result = zeros(step.result());
  int64_t position = 0;
  for (int64_t batch = 0; batch < lhs.batches; ++batch) {
    for (int64_t i = 0; i < lhs.rows; ++i) {
      for (int64_t j = 0; j < rhs.rows; ++j) {
        SumOfProducts sum(result.type.element);
        for (int64_t k = 0; k < lhs.terms; ++k) sum.add(lhs(batch, i, k), rhs(batch, j, k));
        result.set(position++, sum.total());
      }
    }
  }
  return {std::move(result)};
}

Arrays convolution(const Step& step) {
  const ElementType type = step.result().element;
  // In these orders the input is (batch, space, feature), the kernel is (space, input feature,
  // output feature), and the output is (batch, space, feature).
  const Ints &input_order = step.list(Attr::input_dims), &order = step.list(Attr::output_dims);
  const std::vector<Factor> input = factors_of(step.operand(0), input_order, type);
  const std::vector<Factor> kernel =
      factors_of(step.operand(1), step.list(Attr::kernel_dims), type);
  const Ints input_dims = picked(step.operand(0).type.dims, input_order);
  const Ints space(input_dims.begin() + 1, input_dims.end() - 1);
  const int64_t pixels = product(space), input_features = input_dims.back();
  const int64_t batches = step.result().dims[order.front()];
  const int64_t features = step.result().dims[order.back()];
  const int64_t feature_groups = step.number(Attr::feature_groups);
  const int64_t batch_groups = step.number(Attr::batch_groups);
  const int64_t group_features = input_features / feature_groups;
  const Ints& reversal = step.list(Attr::window_reversal);
  const Window window(step);

  Ints place(space.size()), tap(space.size());
  return {tabulate(step.result(), [&](const Ints& index) {
    const int64_t feature = index[order.back()];
    const int64_t batch = feature / (features / batch_groups) * batches + index[order.front()];
    const int64_t first_input = feature / (features / feature_groups) * group_features;
    for (size_t d = 0; d < place.size(); ++d) place[d] = index[order[d + 1]];
    SumOfProducts sum(type);
    for_each_index(window.sizes, [&](const Ints& offset) {
      for (size_t d = 0; d < tap.size(); ++d) {
        tap[d] = reversal[d] != 0 ? window.sizes[d] - 1 - offset[d] : offset[d];
      }
      const int64_t first_weight = position_of(tap, window.sizes) * group_features;
      const std::optional<int64_t> pixel = window.under(place, offset, space);
      for (int64_t i = 0; i < group_features; ++i) {
        sum.add(
            pixel ? input[(batch * pixels + *pixel) * input_features + first_input + i] : Factor{},
            kernel[(first_weight + i) * features + feature]);
      }
    });
    return sum.total();
  })};
}

}  // namespace hlod::reference
