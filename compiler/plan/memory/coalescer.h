// Copy elimination, in the manner of a register allocator's coalescing.
#pragma once

#include <span>
#include <vector>

#include "compiler/plan/calls.h"
#include "compiler/plan/plan.h"

namespace hlod::plan {

/// A value that a block must leave in a given buffer: a result, or the next state of a loop.
struct Exit {
  BufferId from, to;
};

/// Lowering adds a copy wherever one might be needed: before each update in place, into loops and
/// out of blocks. This removes each copy whose two buffers can be one.
class Coalescer {
 public:
  Coalescer(Plan& plan, CallMaker& calls) : plan_(plan), calls_(calls) {}

  /// The block owns the buffers from `first_owned` on, and may overwrite those that its exits go
  /// to. All the exits take effect together, after its last step.
  void finish_block(Block& block, BufferId first_owned, std::span<const Exit> exits);

  /// The buffer that this one has been merged into, or else itself.
  BufferId resolve(BufferId buffer);

 private:
  class BlockCoalescer;

  void merge(BufferId buffer, BufferId into);

  Plan& plan_;
  CallMaker& calls_;
  std::vector<BufferId> merged_into_;
};

}  // namespace hlod::plan
