#pragma once

// Double-precision totals for matrix products with a very long contracted axis.

#include <cstdint>
#include <type_traits>
#include <vector>

namespace hlod::gemm {

/// The most slices of a contraction that are added up in the result itself.
inline constexpr int64_t kMostSummedSlices = 256;

/// Keeps the rounding error of a long contraction from growing with its length. At intervals, the
/// partial sums in a rectangle of the result are added to doubles that are held here, and the
/// rectangle starts again from zero.
template <class T>
class RunningTotals {
 public:
  RunningTotals(T* corner, int64_t row_step, int64_t rows, int64_t columns)
      : corner_(corner), row_step_(row_step), rows_(rows), columns_(columns) {}

  /// Adds the rectangle's sums to the totals. The next slice must overwrite the rectangle.
  void take() {
    totals_.resize(rows_ * columns_, -Total{0});
    for_each([](T& sum, Total& total) { total += sum; });
  }

  /// Adds the totals to the rectangle's final sums.
  void give_back() {
    if (totals_.empty()) return;
    for_each([](T& sum, Total& total) { sum = static_cast<T>(total + sum); });
  }

 private:
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

  template <class Visit>
  void for_each(const Visit& visit) {
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < columns_; ++j) {
        visit(corner_[i * row_step_ + j], totals_[i * columns_ + j]);
      }
    }
  }

  T* corner_;
  int64_t row_step_, rows_, columns_;
  std::vector<Total> totals_;
};

}  // namespace hlod::gemm
