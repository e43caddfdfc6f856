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

struct Buffer {
  int64_t bytes = 0;
  proto::Place::Space space = proto::Place::SCRATCH;
  int64_t at = 0;  ///< As in proto::Place. Scratch and local buffers get theirs last.
  int64_t part_bytes = 0;
  /// The value that it was made for, if there is one. These serve reports alone.
  const hlo::Shape* shape = nullptr;
  hlo::OriginId origin = hlo::kNone;
};

/// How a step touches a buffer.
struct Use {
  BufferId buffer;
  bool writes = false;
  /// Cut the step's work and the buffer into this many equal runs, or into any divisor of it:
  /// each run of work touches only its own run of the buffer.
  int64_t parts = 1;
  /// Point i of the work touches element i alone. Such a result may replace such an operand.
  bool pointwise = false;
};

struct Step;
using Block = std::vector<Step>;

struct Step {
  enum class Kind { call, pipeline, loop, branch };

  Kind kind = Kind::call;
  KernelId kernel = 0;
  /// A call's buffers, in order. Otherwise all that the inner steps share with the outside, after a
  /// loop's flag or a branch's selector.
  std::vector<Use> uses;
  /// A pipeline's stages, a loop's condition and body, or the branches.
  std::vector<Block> blocks;
  int64_t parts = 1, parts_at_once = 1, local_bytes = 0;  ///< Of a pipeline.
  std::optional<int64_t> trips;  ///< Of a loop, if it is the same in every run.

  /// How often its blocks run. A guess only weighs kernels against each other.
  double likely_trips() const {
    constexpr int64_t kGuess = 100;
    return kind == Kind::loop ? static_cast<double>(trips.value_or(kGuess)) : 1;
  }
};

/// A loop that is compiled whole, with all the steps inside it.
struct Routine {
  struct Slot {
    int64_t bytes = 0;
    int argument = -1;  ///< Its place among the buffers of the routine's call, if it has one.
    bool is_written = false;

    /// Small enough for registers. If it is also an argument, it is copied in and out.
    bool is_held() const { return bytes > 0 && bytes <= 64; }
  };
  struct Callee {
    std::optional<Nest> nest;
    uint64_t copied_bytes = 0;  ///< If it has no nest.
  };

  Block steps;  ///< Their buffers are slots, and their kernels are callees.
  std::vector<Slot> slots;
  std::vector<Callee> callees;
};

struct Kernel {
  std::string_view name;  ///< Of the op that a library kernel is for.
  proto::Kernel spec;     ///< For a nest, this is filled in last.
  std::optional<Nest> nest;
  std::optional<Routine> routine;
  bool generated = false;
  bool on_host = false;  ///< The target is a GPU, which has no version of it.
  /// The work falls into this many equal runs of units, in the row-major order of the result.
  int64_t parts = 1;
  int64_t cycles = 0;
  double calls = 0;  ///< An estimate, per run of the executable.
};

/// A module as steps on buffers. Equal kernels are listed once.
struct Plan {
  std::vector<ArrayType> parameters, results;
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::string constants;
  Block entry;
  int64_t scratch_bytes = 0;
  std::vector<std::pair<int, int>> donations;  ///< (parameter, result), best first.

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
