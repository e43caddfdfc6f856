// Attention, one query at a time, as compiler/ir/attention.h defines it.

#include "compiler/ir/attention.h"

#include <cfloat>
#include <cmath>

#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

using Numbers = std::vector<double>;

class AttentionEvaluator {
 public:
  explicit AttentionEvaluator(const Step& step) : step_(step), call_(step.instruction) {
    for (const auto& array : step.operands) {
      Numbers& numbers = operands_.emplace_back(array->type.elements());
      for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = array->get(i).real();
    }
    for (int i = 0; i < 3; ++i) results_.emplace_back(step.result(i).elements());
  }

  Arrays run() && {
    const Ints& dims = step_.operand(bias).type.dims;
    for_each_index(IntSpan(dims).first(4), [&](const Ints& at) {
      row_ = position_of(at, IntSpan(dims).first(4));
      keys_.clear();
      for (int64_t j = 0; j < dims[4]; ++j)
        keys_.push_back((at[0] * dims[4] + j) * dims[2] + at[2]);
      call_.is_backward ? backward(scores(at[1])) : forward(scores(at[1]));
    });
    Arrays arrays;
    for (int r = 0; r < 3; ++r) {
      Array& array = arrays.emplace_back(zeros(step_.result(r)));
      array.accuracy = Accuracy::per_array;
      for (int64_t i = 0; const double x : results_[r]) {
        array.set(i++, rounded(array.type.element, Real(x)));
      }
    }
    return arrays;
  }

 private:
  using enum hlo::Attention::Operand;

  int64_t length(int operand) const { return step_.operand(operand).type.dims.back(); }
  const double* row_of(int operand, int64_t row) const {
    return operands_[operand].data() + row * length(operand);
  }
  double dot(int by_query, int by_key, size_t j) const {
    const double* row = row_of(by_query, row_);
    return std::inner_product(row, row + length(by_query), row_of(by_key, keys_[j]), 0.0);
  }
  /// Adds a multiple of a row of an operand to a row of a result.
  void add(int result, int64_t to, double factor, int operand, int64_t from) {
    const int64_t count = length(operand);
    const double* row = row_of(operand, from);
    for (int64_t i = 0; i < count; ++i) results_[result][to * count + i] += factor * row[i];
  }

  Numbers scores(int64_t position) const {
    Numbers all(keys_.size(), -HUGE_VAL);
    for (int64_t j = 0; j < std::ssize(all) && (j <= position || !call_.is_causal); ++j) {
      const double biased = dot(query, key, j) * operands_[scale][0] + row_of(bias, row_)[j];
      all[j] = row_of(mask, row_)[j] != 0 ? biased : operands_[fill][0];
    }
    return all;
  }

  void forward(const Numbers& scores) {
    double& peak = results_[1][row_];
    double& total = results_[2][row_];
    peak = step_.result().element == ElementType::f32 ? -FLT_MAX : -DBL_MAX;
    for (const double score : scores) peak = std::fmax(peak, score);
    for (const double score : scores) total += std::exp(score - peak);
    const double divisor = total == 0 && call_.zeroes_empty_rows ? 1 : total;
    for (size_t j = 0; j < scores.size(); ++j) {
      add(0, row_, std::exp(scores[j] - peak) / divisor, value, keys_[j]);
    }
  }

  void backward(const Numbers& scores) {
    for (size_t j = 0; j < scores.size(); ++j) {
      const double weight = std::exp(scores[j] - operands_[log_total][row_]);
      const double slope = weight * (dot(gradient, value, j) - operands_[along][row_]);
      const double for_product = row_of(mask, row_)[j] != 0 ? slope * operands_[scale][0] : 0;
      add(0, row_, for_product, key, keys_[j]);
      add(1, keys_[j], for_product, query, row_);
      add(2, keys_[j], weight, gradient, row_);
    }
  }

  const Step& step_;
  hlo::Attention call_;
  std::vector<Numbers> operands_, results_;
  int64_t row_ = 0;  ///< Of the present query.
  Ints keys_;        ///< The rows of its keys and values.
};

}  // namespace

Arrays attention(const Step& step) { return AttentionEvaluator(step).run(); }

}  // namespace hlod::reference
