// The FFT kernel. A smooth length is transformed directly. Any other becomes a convolution of a
// smooth size, by Bluestein's identity 2jk = j^2 + k^2 - (k - j)^2. A real line is transformed as a
// complex one of half its length, whose halves are then separated.

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/fft/smooth.h"
#include "runtime/kernels/library.h"

namespace hlod {
namespace fourier {
namespace {

using math::times;

/// Returns the least size of `least` or more that has only the quickest radices, and mostly 4.
int64_t quick_size(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t size : {1, 3, 5, 7, 9}) {
    while (size < least) size *= 2;
    best = std::min(best, size);
  }
  return best;
}

/// A unit of work is a bundle of lines.
template <class R>
class Fft final : public Kernel {
  using C = std::complex<R>;

 public:
  explicit Fft(const proto::Fft& spec)
      : length_(spec.length()),
        inner_(spec.inner()),
        lines_(spec.outer() * inner_),
        inverse_(spec.inverse()),
        real_(spec.real()),
        scale_(spec.unscaled() ? 1 + real_ : 1 / static_cast<R>(length_)),
        size_(radices_of(length_).empty() ? quick_size(2 * length_ - 1) : length_) {
    lanes_ = size_ > kLongestBundled || lines_ < 4 ? 1 : std::min(kLanes<R>, lines_);
    units_ = (lines_ + lanes_ - 1) / lanes_;
    cycles_ = lines_ * size_ * (4 + std::ssize(radices_of(size_)) * (size_ == length_ ? 1 : 2));
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    std::call_once(prepared_, [this] { prepare(); });
    const int64_t inputs = length_ + (real_ && inverse_), outputs = length_ + (real_ && !inverse_);
    Lines<R> lines(size_ + 1, lanes_);
    for (int64_t unit = begin; unit < end; ++unit) {
      lines.lanes = std::min(lanes_, lines_ - unit * lanes_);
      copy<Direction::in>(static_cast<R*>(buffers[0]), inputs, unit, lines);
      // The inverse is the conjugate of the conjugate's transform, scaled.
      if (inverse_) conjugate(lines, inputs, 1);
      if (real_ && inverse_) untangle(lines);
      size_ == length_ ? transform(lines) : convolve(lines);
      if (real_ && !inverse_) untangle(lines);
      if (inverse_) conjugate(lines, outputs, scale_);
      copy<Direction::out>(static_cast<R*>(buffers[1]), outputs, unit, lines);
    }
  }

 private:
  /// A bundle of longer lines would not stay in cache.
  static constexpr int64_t kLongestBundled = 4096;

  enum class Direction { in, out };

  void prepare() const {
    if (const auto rows = FourStep<R>::rows_for(size_); rows && lanes_ == 1) {
      four_step_.emplace(*rows, size_ / *rows);
    } else {
      stockham_.emplace(size_);
    }
    for (int64_t i = 0; real_ && i <= length_; ++i) {
      half_turns_.add(times_minus_i(root<R>(i, 2 * length_)));
    }
    if (size_ == length_) return;
    Lines<R> line(size_, 1);
    clear(line, 0);
    for (int64_t i = 0, square = 0; i < length_; square = (square + 2 * i++ + 1) % (2 * length_)) {
      const C turn = root<R>(square, 2 * length_), tap = std::conj(turn) / static_cast<R>(size_);
      chirp_.add(turn);
      line.data.set(i, tap);
      line.data.set((size_ - i) % size_, tap);
    }
    transform(line);
    for (int64_t i = 0; i < size_; ++i) filter_.add(line.data[i]);
  }

  /// Copies a bundle from or to `array`, whose lines have `length` elements.
  template <Direction kDirection>
  void copy(R* array, int64_t length, int64_t unit, const Lines<R>& lines) const {
    const int64_t lanes = lines.lanes, step = 2 * inner_;
    if (inner_ == 1 && lanes > 1) {
      const Rows<R> dense(array + unit * lanes_ * 2 * length, 2 * length),
          across(lines.data, lanes);
      return kDirection == Direction::in ? transpose(dense, across, lanes, 2 * length)
                                         : transpose(across, dense, 2 * length, lanes);
    }
    const auto move = [planes = lines.data](R* z, int64_t at) {
      if (kDirection == Direction::in) return planes.set(at, {z[0], z[1]});
      z[0] = planes.real[at];
      z[1] = planes.imag[at];
    };
    for (int64_t j = 0, count = 0; j < lanes; j += count) {
      const int64_t line = unit * lanes_ + j;
      R* const start = array + line / inner_ * length * step + line % inner_ * 2;
      count = std::min(lanes - j, inner_ - line % inner_);  // The lines that lie side by side.
      if (inner_ == 1) {
        for_each_element(length, 1, [=](int64_t i, auto...) { move(start + 2 * i, i); });
        continue;
      }
      for_each_element(length, count, [=](int64_t i, int64_t at, int64_t width) {
        const int64_t k = at - i * width;
        move(start + i * step + 2 * k, i * lanes + j + k);
      });
    }
  }

  static void conjugate(const Lines<R>& lines, int64_t length, R scale) {
    for_each_element(length * lines.lanes, 1, [scale, z = lines.data](int64_t i, auto...) {
      z.set(i, {z.real[i] * scale, z.imag[i] * -scale});
    });
  }

  /// Sets the elements from `first` on to zero.
  void clear(const Lines<R>& lines, int64_t first) const {
    for (R* const plane : {lines.data.real, lines.data.imag}) {
      std::fill(plane + first * lines.lanes, plane + size_ * lines.lanes, 0);
    }
  }

  /// Turns the transform of a real line, taken as complex pairs, into the first half of its own
  /// transform. Applied to conjugates, the same formula does the reverse.
  void untangle(Lines<R>& lines) const {
    const int64_t lanes = lines.lanes;
    const Planes<R> first = lines.data, last = first + length_ * lanes;
    for (int64_t j = 0; j < lanes; ++j) {
      if (inverse_) first.imag[j] = last.imag[j] = 0;
      if (!inverse_) last.set(j, first[j]);
    }
    for_each_element(length_ + 1, lanes,
                     [first, last, to = lines.spare, turns = half_turns_.planes()](
                         int64_t i, int64_t at, int64_t width) {
                       const C a = first[at] * R{0.5},
                               b = std::conj(last[at - 2 * i * width]) * R{0.5};
                       to.set(at, a + b + times(a - b, turns[i]));
                     });
    std::swap(lines.data, lines.spare);
    if (!inverse_) std::fill_n(lines.data.imag + length_ * lanes, lanes, 0);
  }

  void convolve(Lines<R>& lines) const {
    const auto update = [&](int64_t count, const Table<R>& table, auto value) {
      for_each_element(
          count, lines.lanes,
          [value, z = lines.data, factors = table.planes()](int64_t i, int64_t at, int64_t) {
            z.set(at, value(z[at], factors[i]));
          });
    };
    update(length_, chirp_, [](C z, C turn) { return times(z, turn); });
    clear(lines, length_);
    transform(lines);
    update(size_, filter_, [](C z, C gain) { return std::conj(times(z, gain)); });
    transform(lines);
    update(length_, chirp_, [](C z, C turn) { return times(std::conj(z), turn); });
  }

  void transform(Lines<R>& lines) const { four_step_ ? (*four_step_)(lines) : (*stockham_)(lines); }

  int64_t length_, inner_, lines_;
  bool inverse_, real_;
  R scale_;
  int64_t size_;  ///< The smooth size of the transforms that are run.
  int64_t lanes_;
  /// The first run makes the tables, so that loading takes no more memory than the file does.
  mutable std::once_flag prepared_;
  mutable std::optional<Stockham<R>> stockham_;
  mutable std::optional<FourStep<R>> four_step_;
  mutable Table<R> half_turns_, chirp_, filter_;
};

}  // namespace
}  // namespace fourier

std::unique_ptr<Kernel> make_fft(const proto::Fft& spec) {
  if (spec.length() < 2 || spec.inner() < 1 || spec.outer() < 1)
    refuse("the executable is damaged: a transform is empty");
  checked_product("a transform", {spec.outer(), spec.length(), spec.inner(), 1024});
  if (spec.type() == static_cast<uint32_t>(ElementType::c64))
    return std::make_unique<fourier::Fft<float>>(spec);
  return std::make_unique<fourier::Fft<double>>(spec);
}

}  // namespace hlod
