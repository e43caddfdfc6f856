#pragma once

// Transforms of a smooth size, which is one whose prime factors are all small.

#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/fft/butterflies.h"
#include "runtime/kernels/math/portable_math.h"

namespace hlod::fourier {

/// Returns exp(-2 pi i step / steps).
template <class R>
std::complex<R> root(int64_t step, int64_t steps) {
  using W = math::Wide<R>;
  const auto [sine, cosine] = math::Portable<W>::wave(-2 * std::numbers::pi_v<W> *
                                                      static_cast<W>(step) / static_cast<W>(steps));
  return {static_cast<R>(cosine), static_cast<R>(sine)};
}

/// Returns no radices unless the size is smooth. The costly ones come last, where the inner loops
/// of a pass are longest.
inline std::vector<int> radices_of(int64_t size) {
  std::vector<int> radices;
  for (; size % 4 == 0; size /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    for (; size % radix == 0; size /= radix) radices.push_back(radix);
  }
  return size == 1 ? radices : std::vector<int>{};
}

/// Stockham's algorithm, on a bundle of lines.
template <class R>
class Stockham {
 public:
  explicit Stockham(int64_t size) : radices_(radices_of(size)) {
    for (int64_t i = 0; i < size; ++i) roots_.push_back(root<R>(i, size));
  }

  int64_t size() const { return std::ssize(roots_); }

  void operator()(Lines<R>& lines) const {
    int64_t done = 1;
    for (const int radix : radices_) {
      switch (radix) {
        case 2: fixed_pass<2>(lines, done); break;
        case 3: fixed_pass<3>(lines, done); break;
        case 4: fixed_pass<4>(lines, done); break;
        case 5: fixed_pass<5>(lines, done); break;
        case 7: fixed_pass<7>(lines, done); break;
        case 11: fixed_pass<11>(lines, done); break;
        default:
          with_widest_vectors([&] {
            any_pass(radix, lines.data, lines.spare, roots_.data(), size(), done, lines.lanes);
          });
      }
      std::swap(lines.data, lines.spare);
      done *= radix;
    }
  }

 private:
  template <int kRadix>
  void fixed_pass(const Lines<R>& lines, int64_t done) const {
    if (done * kRadix == size()) return fixed_pass<kRadix, true>(lines, done);
    fixed_pass<kRadix, false>(lines, done);
  }

  template <int kRadix, bool kIsLast>
  void fixed_pass(const Lines<R>& lines, int64_t done) const {
    with_widest_vectors([&] {
      pass<kRadix, kIsLast>(lines.data, lines.spare, roots_.data(), size(), done, lines.lanes);
    });
  }

  std::vector<int> radices_;
  std::vector<std::complex<R>> roots_;
};

/// The four-step algorithm, on a single line. It takes the line for a matrix, transforms the
/// columns, turns each element, transposes, and transforms the columns again. Columns go in
/// bundles, which fill the vectors, stay in cache, and can be shared among threads.
template <class R>
class FourStep {
 public:
  /// Returns the rows of the squarest matrix of a smooth size, unless that is too thin.
  static std::optional<int64_t> rows_for(int64_t size) {
    const std::vector<int> radices = radices_of(size);
    int64_t sides[2] = {1, 1};
    for (auto radix = radices.rbegin(); radix != radices.rend(); ++radix) {
      sides[sides[1] < sides[0]] *= *radix;
    }
    return std::min(sides[0], sides[1]) >= kLanes<R> / 2 ? std::optional(sides[0]) : std::nullopt;
  }

  FourStep(int64_t rows, int64_t columns) : first_(rows), second_(columns) {
    for (int64_t first = 0; first < columns; first += kLanes<R>) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = first; j < std::min(first + kLanes<R>, columns); ++j) {
          turns_.add(root<R>(i * j, rows * columns));
        }
      }
    }
  }

  void operator()(const Lines<R>& line) const {
    const int64_t rows = first_.size(), columns = second_.size();
    transform_columns(first_, line.data, columns, [&](const Lines<R>& bundle, int64_t column) {
      for_each_element(rows * bundle.lanes, 1,
                       [z = bundle.data, turns = turns_.planes() + column * rows](
                           int64_t i, auto...) { z.set(i, math::times(z[i], turns[i])); });
      const Planes<R> to = line.spare + column * rows;
      transpose<R>({bundle.data.real, bundle.lanes}, {to.real, rows}, rows, bundle.lanes);
      transpose<R>({bundle.data.imag, bundle.lanes}, {to.imag, rows}, rows, bundle.lanes);
    });
    transform_columns(second_, line.spare, rows, [&](const Lines<R>& bundle, int64_t column) {
      copy(bundle.data, bundle.lanes, line.data + column, rows, columns, bundle.lanes);
    });
  }

 private:
  /// Calls `use` with each transformed bundle, and the number of its first column.
  template <class Use>
  static void transform_columns(const Stockham<R>& transform, Planes<R> matrix, int64_t columns,
                                const Use& use) {
    constexpr int64_t kFewestElements = 4096;
    const int64_t rows = transform.size(), bundles = (columns + kLanes<R> - 1) / kLanes<R>;
    parallel_for(bundles, kFewestElements / (rows * kLanes<R>), [&](int64_t begin, int64_t end) {
      Lines<R> bundle(rows, kLanes<R>);
      for (int64_t column = begin * kLanes<R>; column < end * kLanes<R>; column += kLanes<R>) {
        bundle.lanes = std::min(kLanes<R>, columns - column);
        copy(matrix + column, columns, bundle.data, bundle.lanes, rows, bundle.lanes);
        transform(bundle);
        use(bundle, column);
      }
    });
  }

  static void copy(Planes<R> from, int64_t from_step, Planes<R> to, int64_t to_step, int64_t rows,
                   int64_t lanes) {
    const auto copy_rows = [=](size_t bytes) {
      for (int64_t i = 0; i < rows; ++i) {
        std::memcpy(to.real + i * to_step, from.real + i * from_step, bytes);
        std::memcpy(to.imag + i * to_step, from.imag + i * from_step, bytes);
      }
    };
    if (lanes < kLanes<R>) return copy_rows(lanes * sizeof(R));
    with_widest_vectors([&] { copy_rows(kLanes<R> * sizeof(R)); });
  }

  Stockham<R> first_, second_;
  Table<R> turns_;  ///< They are in the order of the bundles.
};

}  // namespace hlod::fourier
