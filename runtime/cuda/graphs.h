// Replays a sequence of launches as a CUDA graph, which costs about as much as one launch.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "runtime/cuda/api.h"

namespace hlod::cuda {

/// The graphs of one sequence of steps. A graph has its addresses built in, so one is captured for
/// each set of addresses that has recently come twice. Use it under a StreamLock.
class Graphs {
 public:
  /// Has the effect of `queue_steps`, which must depend on nothing but `addresses`.
  void queue(const std::vector<void*>& addresses, api::Handle stream,
             const std::function<void()>& queue_steps);

 private:
  struct Entry {
    std::vector<void*> addresses;
    api::OwnedHandle graph{nullptr, nullptr};
  };

  std::list<Entry> recent_;  ///< The most recently used comes first.
};

}  // namespace hlod::cuda
