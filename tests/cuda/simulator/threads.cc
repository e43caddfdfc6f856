#include <algorithm>
#include <cstring>

#include "support/error.h"
#include "tests/cuda/simulator/ptx.h"
#include "tests/cuda/simulator/races.h"

namespace hlod::simulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr uint64_t kRubbish = 0x7ff5'5555'7fd5'5555;

struct Thread {
  uint64_t* registers;
  const Instruction* at;  ///< Between turns: a barrier, a shuffle or the end.

  uint64_t operator[](const Operand& operand) const {
    return operand.number + (operand.reg < 0 ? 0 : registers[operand.reg]);
  }
};

RaceDetector::Access access_of(const Instruction& in) {
  if (in.opcode == Opcode::atom) return RaceDetector::kAtomic;
  return in.opcode == Opcode::ld ? RaceDetector::kLoad : RaceDetector::kStore;
}

class Block {
 public:
  Block(const Kernel& kernel, unsigned threads, std::span<const uint64_t> arguments)
      : kernel_(kernel),
        arguments_(arguments.begin(), arguments.end()),
        registers_(size_t{threads} * kernel.registers, kRubbish),
        shared_(kernel.shared_bytes / 8),
        races_(kernel.shared_bytes),
        threads_(threads),
        last_seen_(kernel.code.size()) {}

  void run(unsigned number) {
    std::ranges::fill(shared_, kRubbish);
    races_.pass_barrier();
    for (size_t i = 0; i < threads_.size(); ++i) {
      threads_[i] = {&registers_[i * kernel_.registers], kernel_.code.data()};
      threads_[i].registers[kThreadRegister] = i;
      threads_[i].registers[kBlockRegister] = number;
    }
    for (size_t turn = number;; ++turn) {
      // An odd step visits each of a power of two.
      for (size_t i = 0; i < threads_.size(); ++i)
        advance(threads_[(i * 37 + turn * 11) % threads_.size()]);
      bool has_shuffled = false;
      for (size_t first = 0; first < threads_.size(); first += kWarp) {
        has_shuffled |= shuffle(std::span(threads_).subspan(first, kWarp));
      }
      if (has_shuffled) continue;
      if (std::ranges::all_of(threads_,
                              [](const Thread& t) { return t.at->opcode == Opcode::ret; }))
        return;
      require_together(threads_);
      races_.pass_barrier();
      for (Thread& thread : threads_) ++thread.at;
    }
  }

 private:
  static void require_together(std::span<const Thread> threads) {
    for (const Thread& thread : threads) {
      if (thread.at != threads[0].at)
        refuse("threads wait at both{} and{}", threads[0].at->text, thread.at->text);
    }
  }

  static bool shuffle(std::span<Thread> warp) {
    if (std::ranges::none_of(warp, [](const Thread& t) { return t.at->opcode == Opcode::shfl; }))
      return false;
    require_together(warp);
    const std::vector<Operand>& operands = warp[0].at->operands;
    uint64_t offered[kWarp];
    for (unsigned lane = 0; lane < kWarp; ++lane) offered[lane] = warp[lane][operands[1]];
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      warp[lane].registers[operands[0].reg] = offered[(lane ^ warp[lane][operands[2]]) % kWarp];
      ++warp[lane].at;
    }
    return true;
  }

  void advance(Thread& thread) {
    for (uint64_t* registers = thread.registers;;) {
      const Instruction& in = *thread.at++;
      if (in.guard >= 0 && (registers[in.guard] & 1) != in.guard_wants) continue;
      const Operand* operands = in.operands.data();
      const size_t size = in.type.bits / 8;
      switch (in.opcode) {
        case Opcode::bar:
        case Opcode::shfl:
        case Opcode::ret: --thread.at; return;
        case Opcode::bra: thread.at = &kernel_.code[operands[0].number]; break;
        case Opcode::ld: {
          const std::byte* from = locate(thread, in, operands[in.lanes]);
          for (int i = 0; i < in.lanes; ++i)
            registers[operands[i].reg] = load(in.type, from + i * size);
          break;
        }
        case Opcode::st: {
          std::byte* to = locate(thread, in, operands[0]);
          for (int i = 0; i < in.lanes; ++i) store(size, to + i * size, thread[operands[i + 1]]);
          break;
        }
        case Opcode::atom: {
          std::byte* at = locate(thread, in, operands[1]);
          const uint64_t old = load(in.type, at);
          store(size, at, evaluate(in, old, thread[operands[2]], 0, 0));
          registers[operands[0].reg] = old;
          break;
        }
        case Opcode::unpack: {
          const uint64_t whole = thread[operands[2]];
          registers[operands[0].reg] = whole;
          registers[operands[1].reg] = whole >> in.type.bits / 2;
          break;
        }
        default:
          registers[operands[0].reg] = evaluate(in, thread[operands[1]], thread[operands[2]],
                                                thread[operands[3]], thread[operands[4]]);
      }
    }
  }

  static uint64_t load(Type type, const std::byte* from) {
    uint64_t bits = 0;
    std::memcpy(&bits, from, type.bits / 8);
    return as(type, bits);
  }
  static void store(size_t size, std::byte* to, uint64_t bits) { std::memcpy(to, &bits, size); }

  std::byte* locate(const Thread& thread, const Instruction& in, const Operand& operand) {
    uint64_t address = thread[operand];
    const size_t bytes = in.lanes * in.type.bits / 8;
    if (address % bytes != 0) refuse("a misaligned address in:{}", in.text);
    std::span<std::byte> memory =
        std::as_writable_bytes(std::span(in.space == Space::param ? arguments_ : shared_));
    if (in.space == Space::global) {
      std::span<std::byte>& seen = last_seen_[&in - kernel_.code.data()];
      if (address - reinterpret_cast<uint64_t>(seen.data()) >= seen.size())
        seen = allocation_at(address);
      memory = seen;
      address -= reinterpret_cast<uint64_t>(seen.data());
    }
    if (address >= memory.size() || bytes > memory.size() - address)
      refuse("an address out of bounds in:{}", in.text);
    if (in.space == Space::shared &&
        !races_.admit(static_cast<int>(&thread - threads_.data()), address, bytes, access_of(in))) {
      refuse("a race on shared memory in:{}", in.text);
    }
    return &memory[address];
  }

  const Kernel& kernel_;
  std::vector<uint64_t> arguments_, registers_, shared_;
  RaceDetector races_;
  std::vector<Thread> threads_;
  std::vector<std::span<std::byte>> last_seen_;  ///< By instruction.
};

}  // namespace

void launch(const Kernel& kernel, unsigned blocks, unsigned threads,
            std::span<const uint64_t> arguments) {
  Block block(kernel, threads, arguments);
  for (unsigned number = 1; number < blocks; number += 2) block.run(number);
  for (unsigned left = (blocks + 1) / 2; left-- > 0;) block.run(2 * left);
}

}  // namespace hlod::simulator
