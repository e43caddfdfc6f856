// Runs an executable's steps on the host's processors.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "proto/hlox.h"
#include "proto/options.h"
#include "runtime/abi/footprint.h"
#include "runtime/abi/kernel.h"
#include "runtime/cpu/mapped_code.h"
#include "runtime/exec/profile.h"
#include "runtime/exec/program.h"
#include "runtime/exec/step_graph.h"
#include "runtime/ffi/call_sites.h"

namespace hlod::proto {
class Block;
class Call;
class Executable;
class Step;
}  // namespace hlod::proto

namespace hlod::cpu {

class Program final : public hlod::Program {
 public:
  /// Makes every kernel ready to call, and refuses steps that make no sense. The constants section
  /// must outlive the program.
  Program(const proto::Executable& spec, const HloxSections& sections, Isa isa, Footprint footprint,
          ffi::CallSites& foreign_calls);

  Residence residence() const override { return Residence::host; }
  Workload workload() const override { return workload_; }
  void prepare(int replicas) const override { footprint_.check(replicas); }
  Memory allocate(size_t bytes) const override { return hlod::allocate(bytes); }
  void copy_from_host(void* to, const void* from, size_t bytes) const override;
  void copy_to_host(void* to, const void* from, size_t bytes) const override;
  void run(const RunMemory& memory) const override;

 private:
  /// A buffer of one step. Each run turns all the operands into pointers before it starts.
  struct Operand {
    int space;
    uint64_t at;
    uint64_t part_bytes;
  };
  struct Call {
    const Kernel* kernel;
    size_t first_operand, operands;
    uint32_t source, kernel_number;
  };
  struct Pipeline {
    std::vector<Call> stages;
    int64_t parts, parts_at_once;
    size_t local_bytes;
  };
  struct Loop {
    size_t condition, flag, body;
    uint32_t source;
  };
  struct Branch {
    size_t selector;
    std::vector<size_t> blocks;
    uint32_t source;
  };
  /// An operand of a foreign call that is one of the caller's arguments.
  struct ForeignOperand {
    size_t operand;
    ElementType element;
    int64_t bytes;
  };
  using Step = std::variant<Call, Pipeline, Loop, Branch>;
  struct Block {
    std::vector<Step> steps;
    std::optional<StepGraph> graph;
    /// That of its most demanding step, which is how a loop or branch around it counts.
    StepGraph::Kind kind = StepGraph::Kind::brief;
  };
  /// What the steps of one run share.
  struct Frame {
    void* const* pointers;  ///< One for each operand.
    StepGraph::Circumstances circumstances;
  };

  Block load(const proto::Executable& spec, const proto::Block& block);
  Step load(const proto::Executable& spec, const proto::Step& step);
  Call load(const proto::Executable& spec, const proto::Call& call);
  size_t add_operand(const proto::Executable& spec, size_t place);
  void note_foreign_operands(const proto::Executable& spec, size_t first);
  StepGraph::Kind kind_of(const proto::Executable& spec, const Step& step) const;
  Workload estimate_workload() const;
  std::vector<Memory> align_foreign_operands(std::span<void*> pointers) const;

  // `profile` is null unless the steps are to be timed.
  void run_block(size_t block, const Frame& frame, Profile* profile) const;
  static void run(const Call& call, const Frame& frame, Profile* profile);
  void run(const Pipeline& pipeline, const Frame& frame, Profile* profile) const;
  void run(const Loop& loop, const Frame& frame, Profile* profile) const;
  void run(const Branch& branch, const Frame& frame, Profile* profile) const;

  MappedCode code_;
  const char* constants_;
  Footprint footprint_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::unique_ptr<KernelTimes> kernel_times_;
  std::vector<Operand> operands_;
  std::vector<ForeignOperand> foreign_operands_;
  std::vector<Block> blocks_;
  bool has_graphs_ = false;
  Workload workload_;
};

}  // namespace hlod::cpu
