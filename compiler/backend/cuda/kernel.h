// A GPU kernel just before it is emitted, and the arguments that one launch gives it.
#pragma once

#include <string>
#include <vector>

#include "compiler/backend/cuda/stage.h"
#include "compiler/plan/plan.h"

namespace hlod::cuda {

/// What every thread of a block does next.
struct Action {
  enum class Kind { stage, barrier, repeat, loop, branch };

  Kind kind = Kind::barrier;
  std::optional<Stage> stage;
  /// For a repeat, this is its trip count. For a loop or a branch, it is the slot that holds the
  /// flag or the selector.
  int64_t number = 0;
  std::vector<std::vector<Action>> blocks;  ///< As in plan::Step. A repeat has only a body.
};

/// What the buffer numbers of a kernel's nests stand for.
struct Slot {
  int argument = -1;  ///< It is -1 for shared memory, where each block holds its own part.
  int64_t at = 0, part_bytes = 0;
};

/// A kernel takes its addresses, its floating-point constants and, if it has one stage, most of its
/// offsets as arguments. Kernels that differ only in those then share their code.
struct Kernel {
  int threads = kWarp;
  int pointers = 0, immediates = 0;
  int64_t shared_bytes = 0;
  std::vector<Slot> slots;
  std::vector<Action> actions;

  /// Two fingerprints are equal exactly when the code would be.
  std::string fingerprint() const;
};

struct Launch {
  struct Pointer {
    plan::BufferId buffer;
    int64_t offset = 0;  ///< In bytes.
  };

  Kernel kernel;
  int64_t blocks = 1;
  std::vector<Pointer> pointers;
  std::vector<uint64_t> immediates;
};

/// `step` is a call of a nest, or a pipeline, each of whose parts becomes a block.
Launch make_launch(const plan::Plan& plan, const plan::Step& step);

}  // namespace hlod::cuda
