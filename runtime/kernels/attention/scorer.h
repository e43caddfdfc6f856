#pragma once

// Computes blocks of masked scores for both kernels, and finds the blocks that can be skipped.

#include <optional>

#include "runtime/kernels/attention/problem.h"

namespace hlod::attention {

/// The bias and the mask of some rows. They are surveyed several blocks at a time, since memory is
/// slow to give many short rows.
struct Masks {
  Rows bias, mask;
  int64_t end;  ///< Of the keys that will be asked for.
  Range surveyed;
  std::array<Extremes, kMostSpans> added, shown;
};

/// Up to kSide rows of one head. The lanes beyond them repeat the last row.
struct Panel {
  Range rows;
  int64_t width;   ///< The lanes in use.
  Matrix queries;  ///< A line for each feature.
  Rows source;
  Masks masks;
  std::optional<float> largest_query;
};

/// What the bias and the mask hold in one block.
struct Cover {
  bool adds, hides;
  float ceiling;  ///< No score exceeds this by more than the size of its scaled product.
};

/// Works on one head and one block of its keys at a time.
class Scorer {
 public:
  Scorer(const Problem& problem, void* const* buffers, Workspace& workspace);

  /// Reads rows of the query or the gradient as floats, both into `rows` and into `transposed`.
  Rows load(int operand, int64_t head, Range range, Matrix rows, Matrix transposed) const;
  /// Also leaves the queries in `rows`.
  void open(Panel& panel, int64_t head, Range range, int64_t keys_end, Matrix rows) const;
  void open(Masks& masks, int64_t head, Range range, int64_t keys_end) const;
  /// Chooses the block. It is read only once it is needed.
  void move_to(int64_t head, Range keys);

  /// The part of the block that the panel may see.
  Range keys_of(const Panel& panel) const { return problem_.visible(range_, panel.rows.end); }
  /// For the block that begins at this key. The blocks must be asked for in order.
  Cover cover(Masks& masks, int64_t key) const;
  /// Whether every score is so far below `floor` that its weight is exactly zero, and the values
  /// are finite. Only then would the block change nothing.
  bool vanishes(Panel& panel, const Cover& cover, float floor);
  /// Fills scores(), keys() and values().
  void score(Panel& panel, const Cover& cover);
  /// Applies the mask of the last block that was scored, whose cover must hide something.
  void hide(float fill, int64_t lines, Matrix block) const {
    routines_.hide(mask_lines_.data, fill, lines * kSide, block.data);
  }

  Matrix scores() const { return scores_; }
  Matrix keys() const { return keys_; }
  Matrix values() const { return values_; }
  float scale() const { return scale_; }
  float fill() const { return fill_; }
  /// These give the largest magnitude, or NaN if there is one.
  float largest(const Rows& rows) const;
  float largest_value();

 private:
  Extremes extremes_of(const Rows& rows) const;
  const float* transposed(const Rows& rows) const;

  const Problem& problem_;
  const Routines& routines_;
  void* const* buffers_;
  const float scale_, fill_;
  std::optional<Extremes> uniform_bias_, uniform_mask_;
  const Matrix scores_, keys_, values_, mask_rows_, mask_lines_;
  int64_t head_ = -1;
  Range range_;
  bool is_read_ = false;
  std::optional<float> largest_key_, largest_value_;
};

inline constexpr int64_t kMostPanels = 4;
/// How many panels take each block of keys together, if each holds this many lines. They then stay
/// in the L2 cache.
int64_t panels_at_once(const Problem& problem, int64_t lines);

/// The least of some floats, or NaN if there is one.
float least_of(const float* values, int64_t count);

}  // namespace hlod::attention
