// How much work a run is, as far as that can be told beforehand.
#pragma once

namespace hlod {

struct Workload {
  /// A rough cost on one core. It counts one trip of each loop, and the costliest of each branch.
  double cycles = 0;
  bool has_loops = false;
  bool is_parallel = false;  ///< Some step is long enough to be shared among threads.
};

}  // namespace hlod
