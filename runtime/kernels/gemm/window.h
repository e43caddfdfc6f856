#pragma once

// The geometry of a convolution's input, seen as the left matrix of a product.

#include <cstdint>
#include <vector>

#include "runtime/kernels/gemm/partition.h"

namespace hlod::proto {
class Convolution;
}

namespace hlod::gemm {

/// Each output position is one row of the matrix. A row is a list of runs, each of which is
/// contiguous in the input. Usually a run is the features under one tap, which is one position of
/// the filter. If there are few features, the taps along the last dimension are joined into one
/// run.
///
/// If the features come first, a run is the taps along the last dimension, which lie apart. The
/// batch is then the last axis, so that neighbouring rows read neighbouring elements.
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

  std::vector<Axis> axes;  ///< One is the batch, with a kernel size of one.
  int64_t rows = 1;
  int64_t runs = 1;
  int64_t run_length = 1;
  int64_t run_step = 1;  ///< Between a run's elements in the input.
  bool joined = false;   ///< The last axis counts single elements, and a run is all its taps.

  Split run_groups;
  Split run_pieces;
};

}  // namespace hlod::gemm
