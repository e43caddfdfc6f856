// The FFT kernel. A line is one sequence to transform, and vectors run across a bundle of lines.
//
// A length with only small prime factors uses Stockham's algorithm. Any other becomes a convolution
// of such a length, by Bluestein's identity 2jk = j^2 + k^2 - (k - j)^2. A real line is transformed
// as a complex one of half its length, whose halves are then separated.

#include <algorithm>
#include <bit>
#include <mutex>
#include <numbers>
#include <utility>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/cpu/memory.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/linalg/butterflies.h"
#include "runtime/kernels/math/portable_math.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod {
namespace {

using fourier::Planes;
using math::times;

/// Returns no radices if a prime factor is too large.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (const int radix : {4, 2, 3, 5, 7}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int>{};
}

/// A thread's bundle of lines, interleaved, and a second buffer of the same size.
template <class R>
struct Lines {
  Lines(int64_t size, int64_t most_lanes) : lanes(most_lanes) {
    // Planes a power of two apart would crowd into the same few sets of the cache.
    const int64_t plane = (size * lanes + 15) / 16 * 16 + 80;
    memory = allocate(4 * plane * sizeof(R));
    R* const start = reinterpret_cast<R*>(memory.get());
    data = {start, start + plane};
    spare = data + 2 * plane;
  }

  /// Sets element i of each line to `value(i, its element)`, for i below `count`.
  template <class Value>
  void update(int64_t count, const Value& value) const {
    with_widest_vectors([&, row = data, lanes = lanes] {
      for (int64_t i = 0; i < count; ++i) {
#pragma GCC ivdep
        for (int64_t j = i * lanes; j < (i + 1) * lanes; ++j) row.set(j, value(i, row[j]));
      }
    });
  }

  int64_t lanes;
  Memory memory;
  Planes<R> data, spare;
};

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
        radices_(radices_of(length_)) {
    size_ =
        radices_.empty() ? static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length_ - 1)) : length_;
    if (size_ != length_) radices_ = radices_of(size_);
    lanes_ = size_ > kLongestBundled || lines_ < 4 ? 1 : std::min(kLanes, lines_);
    units_ = (lines_ + lanes_ - 1) / lanes_;
    cycles_ = lines_ * size_ * (4 + std::ssize(radices_) * (size_ == length_ ? 1 : 2));
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    std::call_once(prepared_, [this] { prepare(); });
    Lines<R> lines(size_ + 1, lanes_);
    // The inverse is the conjugate of the conjugate's transform, scaled.
    const R sign = inverse_ ? -1 : 1;
    const R scale = inverse_ ? 1 / static_cast<R>(length_) : 1;
    for (int64_t unit = begin; unit < end; ++unit) {
      lines.lanes = std::min(lanes_, lines_ - unit * lanes_);
      visit(static_cast<R*>(buffers[0]), length_ + (real_ && inverse_), unit, lines.lanes,
            [sign, to = lines.data](R* z, int64_t i) { to.set(i, {z[0], z[1] * sign}); });
      if (real_ && inverse_) untangle(lines);
      chirp_.empty() ? transform(lines) : convolve(lines);
      if (real_ && !inverse_) untangle(lines);
      visit(static_cast<R*>(buffers[1]), length_ + (real_ && !inverse_), unit, lines.lanes,
            [sign, scale, from = lines.data](R* z, int64_t i) {
              z[0] = from.real[i] * scale;
              z[1] = from.imag[i] * (scale * sign);
            });
    }
  }

 private:
  static constexpr int64_t kLanes = 64 / sizeof(R);
  /// A bundle of longer lines would not stay in cache. They have long inner loops anyway.
  static constexpr int64_t kLongestBundled = 4096;

  static C root(int64_t step, int64_t steps) {
    using W = math::Wide<R>;
    const auto [sine, cosine] = math::Portable<W>::wave(
        -2 * std::numbers::pi_v<W> * static_cast<W>(step) / static_cast<W>(steps));
    return {static_cast<R>(cosine), static_cast<R>(sine)};
  }

  void prepare() const {
    for (int64_t i = 0; i < size_; ++i) roots_.push_back(root(i, size_));
    for (int64_t i = 0; real_ && i <= length_; ++i) half_roots_.push_back(root(i, 2 * length_));
    if (size_ == length_) return;
    Lines<R> line(size_, 1);
    line.update(size_, [](int64_t, C) { return C{}; });
    for (int64_t i = 0, square = 0; i < length_; square = (square + 2 * i++ + 1) % (2 * length_)) {
      const C tap =
          std::conj(chirp_.emplace_back(root(square, 2 * length_))) / static_cast<R>(size_);
      line.data.set(i, tap);
      line.data.set((size_ - i) % size_, tap);
    }
    transform(line);
    for (int64_t i = 0; i < size_; ++i) filter_.push_back(line.data[i]);
  }

  /// Calls `move` with each element of a bundle in `array`, and with its place among the lines.
  template <class Move>
  void visit(R* array, int64_t length, int64_t unit, int64_t lanes, const Move& move) const {
    const int64_t step = 2 * inner_;
    for (int64_t j = 0, count = 0; j < lanes; j += count) {
      const int64_t line = unit * lanes_ + j;
      R* const start = array + line / inner_ * length * step + line % inner_ * 2;
      count = std::min(lanes - j, inner_ - line % inner_);  // The lines that lie side by side.
      if (count == 1) {
        for (int64_t i = 0; i < length; ++i) move(start + i * step, i * lanes + j);
        continue;
      }
      with_widest_vectors([=] {
        const Move local = move;
        for (int64_t i = 0; i < length; ++i) {
#pragma GCC ivdep
          for (int64_t k = 0; k < count; ++k) local(start + i * step + 2 * k, i * lanes + j + k);
        }
      });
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
    with_widest_vectors([&, to = lines.spare] {
      for (int64_t i = 0; i <= length_; ++i) {
        const C turn = fourier::times_minus_i(half_roots_[i]);
        const Planes<R> row = first + i * lanes, mirror = last + -i * lanes;
#pragma GCC ivdep
        for (int64_t j = 0; j < lanes; ++j) {
          const C a = row[j] * R{0.5}, b = std::conj(mirror[j]) * R{0.5};
          to.set(i * lanes + j, a + b + times(a - b, turn));
        }
      }
    });
    std::swap(lines.data, lines.spare);
    if (!inverse_) std::fill_n(lines.data.imag + length_ * lanes, lanes, 0);
  }

  void convolve(Lines<R>& lines) const {
    lines.update(length_, [&](int64_t i, C z) { return times(z, chirp_[i]); });
    for (R* const plane : {lines.data.real, lines.data.imag}) {
      std::fill(plane + length_ * lines.lanes, plane + size_ * lines.lanes, 0);
    }
    transform(lines);
    lines.update(size_, [&](int64_t i, C z) { return std::conj(times(z, filter_[i])); });
    transform(lines);
    lines.update(length_, [&](int64_t i, C z) { return times(std::conj(z), chirp_[i]); });
  }

  void transform(Lines<R>& lines) const {
    int64_t done = 1;
    for (const int radix : radices_) {
      switch (radix) {
        case 2: pass<2>(lines, done); break;
        case 3: pass<3>(lines, done); break;
        case 4: pass<4>(lines, done); break;
        case 5: pass<5>(lines, done); break;
        default: pass<7>(lines, done);
      }
      std::swap(lines.data, lines.spare);
      done *= radix;
    }
  }

  template <int kRadix>
  void pass(const Lines<R>& lines, int64_t done) const {
    with_widest_vectors([&] {
      fourier::pass<kRadix>(lines.data, lines.spare, roots_.data(), size_, done, lines.lanes);
    });
  }

  int64_t length_, inner_, lines_;
  bool inverse_, real_;
  std::vector<int> radices_;
  int64_t size_;  ///< The length of the Stockham transforms that are run.
  int64_t lanes_;
  /// The first run makes the tables, so that loading takes no more memory than the file does.
  mutable std::once_flag prepared_;
  mutable std::vector<C> roots_, half_roots_, chirp_, filter_;
};

}  // namespace

std::unique_ptr<Kernel> make_fft(const proto::Fft& spec) {
  if (spec.length() < 2 || spec.inner() < 1 || spec.outer() < 1)
    refuse("the executable is damaged: a transform is empty");
  checked_product("a transform", {spec.outer(), spec.length(), spec.inner(), 1024});
  if (spec.type() == static_cast<uint32_t>(ElementType::c64))
    return std::make_unique<Fft<float>>(spec);
  return std::make_unique<Fft<double>>(spec);
}

}  // namespace hlod
