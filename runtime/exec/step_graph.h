// Runs the steps of a block as their dependencies allow. Steps that cannot fill the pool alone then
// run side by side, and work goes on while an exchange is on the network. No step's result depends
// on the order.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace hlod::cpu {

class StepGraph {
 public:
  /// From the least demanding to the most.
  enum class Kind : uint8_t {
    brief,      ///< It is not worth handing to another thread.
    narrow,     ///< It is long, but has work for fewer threads than there are.
    wide,       ///< It keeps every thread busy.
    on_caller,  ///< It calls the user's code, or changes the replica's state.
    exchange,
  };

  struct Circumstances {
    bool is_in_place = false;  ///< Some result lies in the memory of a parameter.
    bool has_remote_peers = false;
  };

  /// Adds the next step. The lists are as in proto::Step. Refuses one that names no earlier step.
  void add(Kind kind, std::span<const uint32_t> after, std::span<const uint32_t> after_if_in_place);

  /// If not, the steps may as well run in order.
  bool would_overlap(Circumstances circumstances) const;

  /// After a step throws no other begins, and the exception arrives once none is running.
  void run(Circumstances circumstances, const std::function<void(size_t)>& run_step) const;

 private:
  class Run;

  struct Node {
    Kind kind;
    std::vector<uint32_t> next, next_if_in_place;
    size_t waits, waits_if_in_place;
  };

  std::vector<Node> nodes_;
  bool has_narrow_ = false, has_exchange_ = false;
};

}  // namespace hlod::cpu
