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
  /// A repeat's trips, or the slot that holds a loop's flag or a branch's selector.
  int64_t number = 0;
  std::vector<std::vector<Action>> blocks;  ///< As in plan::Step. A repeat has only a body.
};

/// What the buffer numbers of a kernel's nests stand for.
struct Slot {
  int argument = -1;  ///< Or -1 for shared memory, where each block holds its own part.
  int64_t at = 0, part_bytes = 0;
};

/// A kernel, without the numbers that it takes as arguments, so that more kernels are equal:
/// addresses, most of a lone stage's offsets, and floating-point constants.
struct Kernel {
  int threads = kWarp;
  int pointers = 0, immediates = 0;
  int64_t shared_bytes = 0;
  std::vector<Slot> slots;
  std::vector<Action> actions;

  /// Equal exactly when the code is.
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
