#pragma once

// Works out where a scatter's updates go, a batch at a time. A run is a stretch of a window that is
// contiguous in both the updates and the target.

#include <functional>
#include <span>
#include <vector>

#include "runtime/kernels/interpreter/primitives.h"

namespace hlod::proto {
class Scatter;
}

namespace hlod::scattering {

/// The integers from `begin` up to `end`, which is left out.
struct Range {
  int64_t begin, end;

  /// Returns the share of this range that pieces [first, last) of `pieces` even ones have.
  Range share(int64_t first, int64_t last, int64_t pieces) const;
};

/// Some of a scatter's windows.
struct Selection {
  Range outer;  ///< Their positions along the outermost axis of the indices.
  Range band;   ///< The values of their index vectors' first component.
};

class Windows {
 public:
  struct Axis {
    int64_t extent = 1, target = 0, update = 0, index = 0;  ///< The last three are strides.
  };
  /// Takes runs whose updates begin at element `update`.
  using Visit = std::function<void(int64_t update, const Placement& where)>;

  /// Each element of the target and the updates counts as `parts` neighbouring ones.
  Windows(const proto::Scatter& spec, int64_t parts);

  /// Visits the runs of the selected windows in order, less those that leave the target.
  void for_each_batch(const void* indices, const Selection& selection, const Visit& visit) const;

  Selection all() const;
  int64_t count() const { return count_; }
  int64_t run() const { return run_; }
  int64_t updates() const { return updates_; }
  /// No window reaches beyond this many elements of the target.
  int64_t reach() const { return reach_; }

  /// Whether windows at different outer positions never overlap, as along a batching dimension.
  bool are_apart_by_position() const { return positions_.front().target != 0; }
  /// Whether windows in different bands never overlap.
  bool are_apart_by_band() const;

  /// Whether most batches of neighbouring windows stay within a narrow band, as they do when the
  /// indices are sorted. It goes by a sample.
  bool are_clustered(const void* indices) const;
  /// Whether about `crowd` windows start at one place, within one of some even stretches of the
  /// indices. It goes by a sample.
  bool are_crowded(const void* indices, int64_t crowd, int64_t stretches) const;

 private:
  struct Component {
    int64_t index_offset;
    Range values;  ///< Those that keep a window inside the target.
    int64_t target_stride;
  };

  Range band_of_batch(const void* indices, int64_t index) const;
  void find_starts(const void* indices, int64_t index, int64_t target, Range band,
                   std::span<int64_t> starts) const;

  std::vector<Axis> positions_;  ///< There is at least one.
  std::vector<Axis> window_;     ///< The axes outside a run.
  std::vector<Component> components_;
  bool has_narrow_indices_;
  int64_t run_, count_ = 1, updates_, reach_;
};

}  // namespace hlod::scattering
