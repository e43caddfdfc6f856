// The order of the runs that a client has queued, and the limit on their number.
#pragma once

#include <cstdint>
#include <mutex>

#include "sdk/pjrt/dispatch/runners.h"

namespace hlod::pjrt {

/// The runs that one thread queues for one device follow each other. Those of different threads or
/// devices overlap, unless they are "ordered": these have effects or talk to other processes, and
/// all follow each other. It may be used from many threads.
class Queue {
 public:
  /// Returns the last ordered run, which the next one must wait for.
  Done last_ordered();

  /// `held_bytes` is the size of the arrays that the run keeps alive while it waits.
  void add(Task run, int device, bool is_ordered, int64_t held_bytes);

 private:
  std::mutex mutex_;
  Done last_ordered_;
};

/// These are about the runs that the calling thread has queued.
bool has_own_runs();
void await_own_runs();
/// Waits until the thread may queue another. Without this, a loop that is faster than its runs
/// would fill the memory with their arguments.
void await_room();

}  // namespace hlod::pjrt
