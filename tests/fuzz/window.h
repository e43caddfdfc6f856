// Random windows for reduce-window, select-and-scatter and convolution.
#pragma once

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {

/// Builds the text of a window attribute, one dimension at a time.
struct Window {
  Ints sizes, places;
  std::string size, stride, pad, lhs_dilate, rhs_dilate, rhs_reversal;

  void add(int64_t input, int64_t extent, int64_t step = 1, int64_t low = 0, int64_t high = 0,
           int64_t spread = 1, int64_t gap = 1, bool reversed = false) {
    const std::string by = sizes.empty() ? "" : "x";
    size += by + std::to_string(extent);
    stride += by + std::to_string(step);
    pad += by + fmt::format("{}_{}", low, high);
    lhs_dilate += by + std::to_string(spread);
    rhs_dilate += by + std::to_string(gap);
    rhs_reversal += by + (reversed ? "1" : "0");
    const int64_t room = (input > 0 ? (input - 1) * spread + 1 : 0) + low + high;
    const int64_t span = (extent - 1) * gap + 1;
    sizes.push_back(extent);
    places.push_back(room < span ? 0 : (room - span) / step + 1);
  }

  enum class Kind { plain, dilated, reversible };

  void add_any(Random& rng, int64_t input, Kind kind) {
    int64_t extent = rng.between(1, rng.one_in(6) ? 7 : 3), step = rng.among({1, 1, 2, 3});
    int64_t low = rng.between(input > 2 ? -1 : 0, 2), high = rng.between(input > 2 ? -1 : 0, 2);
    if (input > 1000 && rng.one_in(2)) {
      // This gives a few long windows.
      extent = rng.between(input / 4, input);
      step = rng.between(input / 4, input);
    } else if (rng.one_in(16)) {
      // Negative padding removes the whole input. There may still be room in the other padding.
      (rng.one_in(2) ? low : high) = -input - rng.between(0, 2);
    }
    const int64_t spread = kind == Kind::plain ? 1 : rng.among({1, 1, 1, 2});
    const int64_t gap = kind == Kind::plain ? 1 : rng.among({1, 1, 1, 2});
    add(input, extent, step, low, high, spread, gap, kind == Kind::reversible && rng.one_in(6));
  }

  int64_t taps() const { return product(sizes) * product(places); }

  std::string text() const {
    return fmt::format(
        "window={{size={} stride={} pad={} lhs_dilate={} rhs_dilate={} rhs_reversal={}}}", size,
        stride, pad, lhs_dilate, rhs_dilate, rhs_reversal);
  }
};

}  // namespace hlod::fuzz
