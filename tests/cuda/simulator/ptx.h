#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The PTX that LLVM writes for hlod's kernels. Anything else is refused by name.

namespace hlod::simulator {

// clang-format off
enum class Opcode {
  mov, pack, unpack, ld, st, atom, cvt, setp, selp, add, sub, mul, mad, fma, div, rem, neg, abs, min,
  max, sqrt, rcp, copysign, bit_and, bit_or, bit_xor, bit_not, shl, shr, shf, bfe, bfi, prmt, popc, clz,
  bra, bar, shfl, ret,
};
// clang-format on

struct Type {
  char kind = 'b';  ///< b, u, s or f. A predicate is a b1.
  int bits = 1;
};

/// A register's value, if there is one, plus a number.
struct Operand {
  int reg = -1;
  uint64_t number = 0;
};

enum class Space { param, global, shared };
/// A comparison is the set of these for which it holds.
enum Relation { kBelow = 1, kEqual = 2, kAbove = 4, kUnordered = 8 };

struct Instruction {
  Opcode opcode = Opcode::ret;
  Type type, source;  ///< Only a cvt has the second.
  std::vector<Operand> operands;
  int guard = -1;
  bool guard_wants = true;
  Space space = Space::global;
  int lanes = 1;  ///< Of a load or store.
  int relations = 0;
  char integral = 0;  ///< The n, z, m or p of a cvt's .rni and the like.
  bool flushes = false, high = false, wide = false, keeps_nan = false, left = false, clamps = false;
  std::string text;
};

inline constexpr int kThreadRegister = 0, kBlockRegister = 1;

struct Kernel {
  int architecture = 0, most_threads = 0, parameters = 0, registers = 0;
  size_t shared_bytes = 0;
  std::vector<Instruction> code;
};

Kernel parse(std::string_view ptx);

/// The result of an instruction that only computes.
uint64_t evaluate(const Instruction& in, uint64_t a, uint64_t b, uint64_t c, uint64_t d);
/// The low bits of a register, extended as the type says.
inline uint64_t as(Type type, uint64_t x) {
  const int unused = 64 - type.bits;
  return type.kind == 's' ? static_cast<int64_t>(x << unused) >> unused : x << unused >> unused;
}

/// The allocation of the running GPU that holds an address, or nothing.
std::span<std::byte> allocation_at(uint64_t address);

/// Throws at an access that is out of bounds or misaligned, at a race on shared memory, and at a
/// barrier or shuffle that not all threads reach. Blocks and threads run in a scrambled order, each
/// as far as it can.
void launch(const Kernel& kernel, unsigned blocks, unsigned threads,
            std::span<const uint64_t> arguments);

}  // namespace hlod::simulator
