#pragma once

// Finds the input elements that each of a convolution's windows covers.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/kernels/gemm/partition.h"
#include "runtime/kernels/gemm/window.h"
#include "runtime/kernels/gemm/workspace.h"

namespace hlod::gemm {

/// The left operand of a Gemm, for a convolution. It points each run of each row (see window.h)
/// into the input, or at zeros for padding. It copies only a joined run that crosses the input's
/// edge.
template <class T>
class Patches {
 public:
  /// With `packs`, it copies each strip, which repays runs whose elements lie far apart.
  Patches(const Window& window, Workspace<T>& workspace, bool packs = false)
      : window_(window),
        packs_(packs),
        axes_(window.axes.data()),
        rank_(static_cast<int>(window.axes.size())),
        workspace_(workspace),
        position_(rank_),
        taps_(rank_ * std::min(window.runs, kMostRuns)) {}

  void read_from(const T* input) { input_ = input; }

  int64_t slices() const { return window_.run_groups.count() * window_.run_pieces.count(); }

  Range slice(int64_t index) const {
    const Range runs = window_.run_groups[index / window_.run_pieces.count()];
    const Range piece = window_.run_pieces[index % window_.run_pieces.count()];
    const int64_t begin = runs.begin * window_.run_length + piece.begin;
    return {begin, begin + runs.size() * piece.size()};
  }

  /// Patches overlap, so most of each is in cache already and nothing is prefetched.
  Matrix<T> source(Range, Range, bool) const { return {}; }

  void enter(int64_t slice) {
    const Range runs = window_.run_groups[slice / window_.run_pieces.count()];
    piece_ = window_.run_pieces[slice % window_.run_pieces.count()];
    runs_ = runs.size();
    for (int64_t run = 0; run < runs_; ++run) {
      int64_t rest = runs.begin + run;
      for (int d = rank_ - 1; d >= 0; --d) {
        const int64_t tap = rest % axes_[d].kernel * axes_[d].kernel_dilation;
        rest /= axes_[d].kernel;
        taps_[d * runs_ + run] = tap;
      }
    }
  }

  void point(const Split& strips, int64_t strip, Tile<T>& tile) {
    const Range rows = strips[strip];
    if (strip == 0) seek(rows.begin);
    const Window::Axis& last = axes_[rank_ - 1];
    for (int64_t i = 0; i < rows.size();) {
      int64_t& x = position_[rank_ - 1];
      const int64_t origin = x * last.stride - last.padding;
      const T** pointers = workspace_.pointers + i;
      int64_t count = 1;
      if (last.is_interior(x)) {
        count = std::min(rows.size() - i, last.interior.end - x);
        point_inside(pointers, origin, count);
      } else if (window_.joined) {
        point_across_edge(pointers, origin, workspace_.left + i * kPackedStrip);
      } else {
        point_tap_by_tap(pointers, origin);
      }
      i += count;
      x += count;
      if (x == last.output) next_line();
    }
    tile.a = workspace_.pointers;
    tile.a_step = window_.run_step;
    tile.runs = runs_;
    tile.depth = piece_.size();
    if (packs_) pack(rows.size(), tile);
  }

 private:
  static constexpr int64_t kOutside = INT64_MIN;
  alignas(64) static inline const T kZeros[kMostDepth] = {};

  /// Returns the offset in the input of a position on the dilated axis, or kOutside if that is
  /// padding or a gap.
  static int64_t locate(const Window::Axis& axis, int64_t place) {
    if (axis.input_dilation > 1) {
      if (place % axis.input_dilation != 0) return kOutside;
      place /= axis.input_dilation;
    }
    return place >= 0 && place < axis.input ? place * axis.step : kOutside;
  }

  void seek(int64_t row) {
    for (int d = rank_ - 1; d >= 0; --d) {
      position_[d] = row % axes_[d].output;
      row /= axes_[d].output;
    }
    locate_lines();
  }

  void next_line() {
    for (int d = rank_ - 1; d > 0 && position_[d] == axes_[d].output; --d) {
      position_[d] = 0;
      ++position_[d - 1];
    }
    locate_lines();
  }

  /// Works out the offsets along all axes but the last, which change only once for each line of the
  /// output.
  void locate_lines() {
    std::fill_n(lines_, runs_, piece_.begin * window_.run_step);
    for (int d = 0; d < rank_ - 1; ++d) {
      const int64_t origin = position_[d] * axes_[d].stride - axes_[d].padding;
      for (int64_t run = 0; run < runs_; ++run) {
        const int64_t offset = locate(axes_[d], origin + taps_[d * runs_ + run]);
        lines_[run] =
            offset == kOutside || lines_[run] == kOutside ? kOutside : lines_[run] + offset;
      }
    }
  }

  const int64_t* last_taps() const { return taps_.data() + (rank_ - 1) * runs_; }

  void point_inside(const T** pointers, int64_t origin, int64_t count) const {
    const int64_t* taps = last_taps();
    const int64_t step = axes_[rank_ - 1].step;
    const int64_t stride = axes_[rank_ - 1].stride * step;
    for (int64_t run = 0; run < runs_; ++run, pointers += kMostTileRows) {
      const bool outside = lines_[run] == kOutside;
      const T* first = outside ? kZeros : input_ + (lines_[run] + (origin + taps[run]) * step);
      const int64_t apart = outside ? 0 : stride;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kMostTileRows; ++i) {
        if (i == count) break;
        pointers[i] = first + i * apart;
      }
    }
  }

  /// Copies the strip as [k][kMostTileRows], and makes it one run.
  void pack(int64_t rows, Tile<T>& tile) const {
    T* to = workspace_.left;
    const int64_t step = tile.a_step, depth = tile.depth;
    for (int64_t run = 0; run < runs_; ++run) {
      const T* const* from = workspace_.pointers + run * kMostTileRows;
      // With the features first there is no padding, so the pointers ascend.
      const bool are_neighbours = rows >= 4 && from[rows - 1] - from[0] == rows - 1;
      for (int64_t k = 0; k < depth; ++k, to += kMostTileRows) {
        if (are_neighbours) {
          std::memcpy(to, from[0] + k * step, 4 * sizeof(T));
          std::memcpy(to + rows - 4, from[0] + k * step + rows - 4, 4 * sizeof(T));
        } else {
          for (int64_t i = 0; i < rows; ++i) to[i] = from[i][k * step];
        }
      }
    }
    for (int64_t i = 0; i < rows; ++i) workspace_.pointers[i] = workspace_.left + i;
    tile.a_step = kMostTileRows;
    tile.depth = runs_ * depth;
    tile.runs = 1;
  }

  void point_tap_by_tap(const T** pointers, int64_t origin) const {
    const int64_t* taps = last_taps();
    for (int64_t run = 0; run < runs_; ++run) {
      const int64_t offset = locate(axes_[rank_ - 1], origin + taps[run]);
      const bool outside = offset == kOutside || lines_[run] == kOutside;
      pointers[run * kMostTileRows] = outside ? kZeros : input_ + (lines_[run] + offset);
    }
  }

  void point_across_edge(const T** pointers, int64_t origin, T* copy) const {
    const int64_t length = piece_.size();
    const int64_t first = origin + piece_.begin;
    const int64_t begin = std::clamp<int64_t>(-first, 0, length);
    const int64_t end = std::clamp<int64_t>(axes_[rank_ - 1].input - first, 0, length);
    // Short runs are cleared together, in one call, and long ones only where they are not copied.
    const bool is_short = length * sizeof(T) <= 2 * kCacheLine;
    if (is_short) std::memset(copy, 0, runs_ * length * sizeof(T));
    for (int64_t run = 0; run < runs_; ++run, copy += length) {
      const bool outside = lines_[run] == kOutside || begin == end;
      pointers[run * kMostTileRows] = outside ? kZeros : copy;
      if (outside) continue;
      std::memcpy(copy + begin, input_ + (lines_[run] + origin + begin), (end - begin) * sizeof(T));
      if (is_short) continue;
      std::memset(copy, 0, begin * sizeof(T));
      std::memset(copy + end, 0, (length - end) * sizeof(T));
    }
  }

  const Window& window_;
  bool packs_;
  const Window::Axis* axes_;
  int rank_;
  Workspace<T>& workspace_;
  const T* input_ = nullptr;
  std::vector<int64_t> position_;  ///< The next row's index in the output.

  // The current slice.
  Range piece_;
  int64_t runs_ = 0;
  std::vector<int64_t> taps_;  ///< [axis][run], dilated.
  int64_t lines_[kMostRuns];   ///< Where each run's line of input begins, or kOutside.
};

}  // namespace hlod::gemm
