// Lets the reference evaluator's replicas exchange the operands of collectives.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "tests/reference/ops.h"

namespace hlod::reference {

/// Each replica runs on its own thread, and leaves its operands here for the others. The nth time
/// that one replica runs an instruction pairs with the nth time that another does.
class Mailbox {
 public:
  explicit Mailbox(int replicas) : letters_(replicas), has_ended_(replicas) {}

  int replicas() const { return static_cast<int>(letters_.size()); }
  void post(const Step& step);
  /// Waits for the operands that `sender` has for the step that this replica has just posted.
  SharedArrays collect(const Step& step, int64_t sender);
  /// Records that `replica` has finished, so that the replicas that wait for it give up.
  void end(int replica);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  /// These are indexed by the sender, the instruction, and how often the sender has run it.
  std::vector<std::map<const hlo::Instruction*, std::vector<SharedArrays>>> letters_;
  std::vector<bool> has_ended_;
};

}  // namespace hlod::reference
