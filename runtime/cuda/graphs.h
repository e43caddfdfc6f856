#pragma once

#include <functional>
#include <list>
#include <vector>

#include "runtime/cuda/product.h"

namespace hlod::cuda {

/// The CUDA graphs of one run of steps. A graph holds addresses, so there is one for each set of
/// them that has come twice of late. Use it during a StreamLock.
class Graphs {
 public:
  /// Has the effect of `queue_steps`, which must depend on nothing but `addresses`.
  void queue(const std::vector<void*>& addresses, api::Handle stream,
             const std::function<void()>& queue_steps);

 private:
  struct Entry {
    std::vector<void*> addresses;
    OwnedHandle graph{nullptr, nullptr};
  };

  std::list<Entry> recent_;  ///< The latest first.
};

}  // namespace hlod::cuda
