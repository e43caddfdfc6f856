#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "tests/reference/ops.h"

namespace hlod::reference {

/// Where replicas, each on its own thread, leave the operands of collectives for one another.
/// The nth time that one replica runs an instruction pairs with the nth time that another does.
class Mailbox {
 public:
  explicit Mailbox(int replicas) : letters_(replicas), has_ended_(replicas) {}

  int replicas() const { return static_cast<int>(letters_.size()); }
  void post(const Step& step);
  /// Waits for the operands that `sender` has for the step that this replica has just posted.
  SharedArrays collect(const Step& step, int64_t sender);
  /// Lets those who wait for `replica` give up.
  void end(int replica);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  /// By sender, instruction and visit.
  std::vector<std::map<const hlo::Instruction*, std::vector<SharedArrays>>> letters_;
  std::vector<bool> has_ended_;
};

}  // namespace hlod::reference
