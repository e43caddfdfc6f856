// Keeps the memory of all busy workers together within a limit.
#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <numeric>

namespace hlod::daemon {

/// If the workers outgrew their cgroup, the kernel might kill the whole container. Here it is the
/// later jobs that give way, so the earliest always gets to its end. Thread-safe.
class MemoryBudget {
 public:
  /// One job's part of the budget.
  class Share {
   public:
    explicit Share(MemoryBudget& budget) : budget_(budget) {
      const std::lock_guard lock(budget_.mutex_);
      own_ = budget_.shares_.insert(budget_.shares_.end(), 0);
    }
    Share(const Share&) = delete;
    ~Share() {
      const std::lock_guard lock(budget_.mutex_);
      budget_.shares_.erase(own_);
    }

    const MemoryBudget& budget() const { return budget_; }

    /// Records what the job takes now, and returns whether that fits beside the earlier jobs.
    bool fits(int64_t bytes) {
      const std::lock_guard lock(budget_.mutex_);
      *own_ = bytes;
      return std::accumulate(budget_.shares_.begin(), own_, bytes) <= budget_.for_all;
    }

   private:
    MemoryBudget& budget_;
    std::list<int64_t>::iterator own_;
  };

  /// Both are in bytes. With a `for_each` of zero, there is no limit.
  MemoryBudget(int64_t for_each, int64_t for_all) : for_each(for_each), for_all(for_all) {}

  const int64_t for_each;
  const int64_t for_all;

 private:
  std::mutex mutex_;
  std::list<int64_t> shares_;  // The earliest job first.
};

}  // namespace hlod::daemon
