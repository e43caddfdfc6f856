#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "proto/options.h"
#include "runtime/abi/kernel.h"

namespace hlod {

namespace proto {
class Call;
class Executable;
class Step;
}  // namespace proto

struct Replica;

/// The memory that one run works on.
struct RunMemory {
  std::byte* scratch;
  const void* constants;
  std::span<void* const> parameters;
  std::span<void* const> results;
  Replica* replica = nullptr;
};

/// An executable's steps, with their kernels ready to call.
class Program {
 public:
  Program(const proto::Executable& spec, const void* code, Isa isa);

  void run(const RunMemory& memory) const;

 private:
  /// A place as one step uses it. Every run turns all of these into pointers, once.
  struct Operand {
    int space;
    uint64_t at;
    uint64_t part_bytes;
  };
  struct Call {
    const Kernel* kernel;
    size_t first_operand, operands;
  };
  struct Pipeline {
    std::vector<Call> stages;
    int64_t parts, parts_at_once;
    size_t local_bytes;
  };
  struct Loop {
    size_t condition, flag, body;
  };
  struct Branch {
    size_t selector;
    std::vector<size_t> blocks;
  };
  using Step = std::variant<Call, Pipeline, Loop, Branch>;

  Step load(const proto::Executable& spec, const proto::Step& step);
  Call load(const proto::Executable& spec, const proto::Call& call);
  size_t add_operand(const proto::Executable& spec, size_t place);

  void run_block(size_t block, void* const* pointers) const;
  static void run(const Call& call, void* const* pointers);
  void run(const Pipeline& pipeline, void* const* pointers) const;
  void run(const Loop& loop, void* const* pointers) const;
  void run(const Branch& branch, void* const* pointers) const;

  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<Operand> operands_;
  std::vector<std::vector<Step>> blocks_;
};

}  // namespace hlod
