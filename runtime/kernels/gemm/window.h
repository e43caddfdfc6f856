#pragma once

#include <cstdint>
#include <vector>

#include "runtime/kernels/gemm/partition.h"

namespace hlod::proto {
class Convolution;
}

namespace hlod::gemm {

/// A convolution's view of its input as a matrix. Each output position is a row. A row is a list of
/// runs, each of which is contiguous in the input: one tap's features, or, where features are few,
/// those of all the taps along the last dimension.
struct Window {
  struct Axis {
    int64_t input, kernel, output, stride, padding, input_dilation, kernel_dilation;
    int64_t step;    ///< Between neighbours in the input, in elements.
    Range interior;  ///< The outputs whose taps all meet the input, at a fixed distance apart.

    bool is_interior(int64_t position) const {
      return position >= interior.begin && position < interior.end;
    }
  };

  /// `run_features` is how many of each position's features a row takes.
  Window(const proto::Convolution& spec, int64_t run_features);

  /// Cuts a row into slices of at most `most_runs` runs, and a run into pieces of `most_length`.
  void slice(int64_t most_length, int64_t most_runs);

  std::vector<Axis> axes;  ///< The batch is the first, with a kernel of one.
  int64_t rows = 1;
  int64_t runs = 1;
  int64_t run_length = 1;
  bool joined = false;  ///< The last axis counts single elements, and a run is all its taps.

  Split run_groups;
  Split run_pieces;
};

}  // namespace hlod::gemm
