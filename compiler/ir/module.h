// The IR: a module of computations, each a flat list of instructions. It is HLO without layouts.
// Every reader produces it, and every pass works on it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/attributes.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/shape.h"
#include "compiler/ir/sharding.h"

namespace hlod::hlo {

using Id = int32_t;  ///< An instruction's position in its computation.
using Ids = std::vector<Id>;
using ComputationId = int32_t;
using LiteralId = int32_t;
using OriginId = int32_t;
using ShardingId = int32_t;

inline constexpr int32_t kNone = -1;

struct Instruction {
  Op op = Op::parameter;
  const Shape* shape = nullptr;
  Ids operands;
  Attributes attributes;
  /// The computations that the instruction calls. A while has its condition and body, a conditional
  /// its branches with the true one first, and a select-and-scatter those two. Other ops have at
  /// most one.
  std::vector<ComputationId> calls;
  OriginId origin = kNone;
  /// Only a module for several partitions has shardings, and only passes/spmd reads them.
  ShardingId sharding = kNone;
};

/// Hashes an instruction's op, shape and attributes. The hash depends on the shape's address and so
/// varies between runs: never order anything by it.
size_t hash_of_form(const Instruction& instruction);

/// A function. Its instructions are in topological order: operands come before their users.
struct Computation {
  std::vector<Instruction> instructions;
  Ids parameters;  ///< Indexed by parameter number.
  Id root = kNone;

  const Instruction& operator[](Id id) const { return instructions[id]; }
  Id size() const { return static_cast<Id>(instructions.size()); }
};

/// Where an instruction came from. Only messages and reports use it, and it is no part of a key.
struct Origin {
  std::string name;
  int text_line = 0;  ///< 0 in a proto.
  std::string source_file;
  int source_line = 0;
  uint32_t byte_offset = 0;  ///< In MLIR bytecode.
  std::string op_name;       ///< The framework's name for it, such as "jit(f)/layer/tanh".
};

/// The devices that a module is written for: each replica has this many partitions.
struct Grid {
  int64_t replicas = 1;
  int64_t partitions = 1;

  int64_t devices() const { return replicas * partitions; }
};

/// A parameter that the caller gives up, or the member at `path` within its tuples.
struct Donation {
  int64_t parameter = 0;
  Ints path;
};

/// How a framework keeps one of the entry's parameters or results. Only passes/spmd/layouts.h and
/// the signature read this: everywhere else, arrays are row-major.
struct Format {
  Ints major_to_minor;      ///< The order of its dimensions in memory. It is empty for row-major.
  std::string memory_kind;  ///< It is empty for the default.
  std::string problem;      ///< Why the layout cannot be honoured, if so.
};

/// A constant's elements, in row-major order. They never change, so copies share them.
class Literal {
 public:
  Literal(std::string bytes) : bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

  operator std::string_view() const { return *bytes_; }
  size_t size() const { return bytes_->size(); }
  bool operator==(const Literal& other) const { return *bytes_ == *other.bytes_; }

 private:
  std::shared_ptr<const std::string> bytes_;
};

/// A whole program. Callees come before their callers, so the entry computation is last.
struct Module {
  std::string name;  ///< Like the origins, it is no part of a key.
  std::vector<Computation> computations;
  ShapeTable shapes;
  /// The values of the constants. Each is an array, because the readers take tuple constants apart.
  std::vector<Literal> literals;
  std::vector<Origin> origins;
  /// Whether an inlined instruction gets an origin of its own, which also tells of the call. That
  /// takes time, and only a description of the program needs it.
  bool tracks_calls = false;
  /// As the module or its caller states it. passes/spmd/partition.h turns each device into a
  /// replica.
  Grid grid;
  std::vector<Shardings> shardings;
  ShardingId result_sharding = kNone;  ///< If there is none, that of the entry's root holds.

  /// Whether the entry's last result is the token that orders side effects. See passes::flatten.
  bool returns_effect_token = false;

  /// Whether some product asks for the highest precision, or names its algorithm. That rules out a
  /// target's fast mode, and the key has the target.
  bool states_precision = false;

  // These are told to a framework, and are no part of a key.
  std::vector<Donation> donations;
  /// Each has an entry for every array and token, or else is empty.
  std::vector<Format> parameter_formats, result_formats;
  /// Whether this is one of JAX's own functions, such as jnp.mean, called outside any jit.
  bool is_library_call = false;

  const Computation& entry() const { return computations.back(); }
  std::string_view literal(const Instruction& constant) const {
    return literals[constant.attributes.number(Attr::literal)];
  }
};

/// Makes a piece of the user's input fit for a message: short, and in printable ASCII.
std::string printable(std::string_view text);
std::string in_quotes(std::string_view text);

/// Names an instruction for a message: "instruction 'add.3' (line 12, from train.py:41)".
std::string describe(const Module& module, const Instruction& instruction);
std::string describe(const Origin& origin);

}  // namespace hlod::hlo
