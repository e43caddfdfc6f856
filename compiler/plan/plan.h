// A plan is the compiler's second representation, after the module. It says which kernels run, in
// which order and on which buffers, and it is written almost as it stands into the executable.
//
// Work and memory are both measured in "parts". Work has N parts if it falls into N equal,
// consecutive pieces that can run independently, as a softmax does by rows. Pipelines rely on this,
// to run several kernels on one part before they go on to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "proto/executable.pb.h"
#include "runtime/abi/nest.h"

namespace hlod::plan {

using BufferId = int32_t;
using KernelId = int32_t;

/// The memory for one array.
struct Buffer {
  int64_t bytes = 0;
  proto::Place::Space space = proto::Place::SCRATCH;
  /// The byte offset, or the number of the parameter or result, as in proto::Place. Scratch and
  /// local buffers get their offsets late.
  int64_t at = 0;
  int64_t part_bytes = 0;  ///< The size of one part, for a buffer that is local to a pipeline.
  /// The shape and origin of the value that the buffer was made for, if any. Only reports use them.
  const hlo::Shape* shape = nullptr;
  hlo::OriginId origin = hlo::kNone;
};

/// How one step reads or writes one buffer.
struct Use {
  BufferId buffer;
  bool writes = false;
  /// If the step's work and the buffer are both cut into this many parts, or into any divisor of
  /// it, then part i of the work touches only part i of the buffer.
  int64_t parts = 1;
  /// Point i of the work touches only element i. So a result that is written this way may overwrite
  /// an operand that is read this way.
  bool pointwise = false;
};

struct Step;
using Block = std::vector<Step>;

/// A call of a kernel, or a construct that holds more steps.
struct Step {
  enum class Kind { call, pipeline, loop, branch };

  Kind kind = Kind::call;
  KernelId kernel = 0;
  /// For a call, these are its buffers in order. For other steps, they are the loop's flag or the
  /// branch's selector, and then all that the inner steps share with the outside.
  std::vector<Use> uses;
  /// These hold a pipeline's stages, a loop's condition and body, or a branch's alternatives.
  std::vector<Block> blocks;
  int64_t parts = 1, parts_at_once = 1, local_bytes = 0;  ///< See proto::Pipeline.
  std::optional<int64_t> trips;  ///< A loop's trip count, if it is the same in every run.
  /// The instruction that the step runs for. Those of the planned module are numbered from 1, one
  /// computation after another. Only the profiler uses it.
  uint32_t source = 0;

  /// What the step waits for, as in proto::Step. It is empty if its block only runs in order.
  struct Dependencies {
    std::vector<int> after, after_if_in_place;
  };
  std::optional<Dependencies> dependencies;

  /// How often the step's blocks run. A guess will do, since it only weighs kernels against each
  /// other.
  double likely_trips() const {
    constexpr int64_t kGuess = 100;
    return kind == Kind::loop ? static_cast<double>(trips.value_or(kGuess)) : 1;
  }
};

/// A loop that is compiled into one function, together with all the steps inside it.
struct Routine {
  /// A buffer, as the routine sees it.
  struct Slot {
    int64_t bytes = 0;
    int argument = -1;  ///< Which buffer of the routine's call this is, or -1 if none.
    bool is_written = false;

    /// Whether it is small enough to live in registers. If it is also an argument, it is copied in
    /// before the loop and out afterwards.
    bool is_held() const { return bytes > 0 && bytes <= 64; }
  };
  /// The kernel of a call inside the routine.
  struct Callee {
    std::optional<Nest> nest;
    uint64_t copied_bytes = 0;  ///< A callee without a nest copies this many bytes.
  };

  Block steps;  ///< Their buffer numbers index `slots`, and their kernel numbers `callees`.
  std::vector<Slot> slots;
  std::vector<Callee> callees;
};

/// What a call runs: a nest, a routine, or a library kernel that `spec` describes.
struct Kernel {
  std::string_view name;  ///< For a library kernel, the name of the op that it computes.
  proto::Kernel spec;     ///< What the runtime loads. A nest or a routine gets it last.
  std::optional<Nest> nest;
  std::optional<Routine> routine;
  bool generated = false;  ///< It gets machine code. A nest is otherwise interpreted.
  bool on_host = false;    ///< The device cannot run it, so the host's library does.
  /// How many parts the work has, in the row-major order of the result.
  int64_t parts = 1;
  /// A pipeline would slow the kernel if it ran it in more rounds than this. A product reads all
  /// its weights in each round, and so needs enough rows to repay that.
  int64_t most_rounds = INT64_MAX;
  int64_t cycles = 0;  ///< An estimate of one call's time on one core.
  double calls = 0;    ///< An estimate of how often one run of the executable calls it.
};

/// A whole program. Steps that would have equal kernels share one.
struct Plan {
  std::vector<ArrayType> parameters, results;
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::string constants;
  Block entry;
  int64_t scratch_bytes = 0;
  std::vector<std::pair<int, int>> donations;  ///< Pairs of parameter and result, best first.
  std::vector<int> deaths, births;  ///< Of the parameters and the results. See proto::Executable.

  bool has_offsets = false;  ///< The scratch buffers have been placed in memory.
  /// Some nests skip the points that fail a test, as a GPU's do. So a nest's addresses do not tell
  /// which elements it touches.
  bool has_guarded_nests = false;

  bool is_copy(const Step& step) const {
    return step.kind == Step::Kind::call && kernels[step.kernel].spec.has_copy();
  }
};

/// Calls `visit` with every step, outer ones first.
template <class Steps, class Visit>
void for_each_step(Steps& block, const Visit& visit) {
  for (auto& step : block) {
    visit(step);
    for (auto& inner : step.blocks) for_each_step(inner, visit);
  }
}

}  // namespace hlod::plan
