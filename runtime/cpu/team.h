// How the threads of a team share the ranges of a parallel_for. It is private to thread_pool.cc,
// which says where those threads come from.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <vector>

#include "runtime/cpu/thread_pool.h"

namespace hlod {

struct Job {
  detail::RangeFunction function = nullptr;
  const void* body = nullptr;
  int64_t count = 0;
  int64_t grains = 0;  ///< The most ranges that `count` may be cut into.
  int threads = 0;     ///< Only the members with lower numbers take part.
};

/// Member 0 brings the jobs, and the others serve. A member may come late or never, since those
/// that are there steal its share.
class Team {
 public:
  static constexpr int kMostMembers = 1024;

  explicit Team(int members);

  /// Does nothing and returns false if the team is busy with another job.
  bool try_run(const Job& job);
  /// Works as member `self` until the team is dismissed.
  void serve(int self);
  void dismiss();

 private:
  /// Two cache lines, since processors fetch them in pairs.
  static constexpr size_t kFalseSharingBytes = 128;

  /// A number that threads can wait on. Unlike a condition variable it has no lock, which a
  /// descheduled thread could hold against the others.
  class alignas(kFalseSharingBytes) Signal {
   public:
    /// Spins and then sleeps until `ready(value)`.
    void await(const auto& ready, bool yielding);
    /// Call after changing the value. Wakes all sleepers but `spare`.
    void wake(int spare = 0);

    std::atomic<uint32_t> value{0};

   private:
    void futex(int operation, uint32_t argument);

    std::atomic<int> sleepers_{0};
  };

  struct alignas(8) Chunks {
    uint16_t begin = 0, end = 0;
    /// The job's limit is here too, so that no member that comes late can join the wrong job.
    int32_t threads = 0;

    int size() const { return end - begin; }
  };

  /// The chunks of one member that nobody has claimed yet.
  struct alignas(kFalseSharingBytes) Share {
    /// Takes half of what is left: the owner from the front, and a thief from the back.
    Chunks claim(int self, bool owner);

    std::atomic<Chunks> unclaimed;
  };

  void work(int self, int threads);
  void run(Chunks chunks);

  std::vector<Share> shares_;
  Signal threads_;  ///< The last job's limit. The members beyond it sleep until it grows.
  Signal epoch_;
  Signal unfinished_;
  alignas(kFalseSharingBytes) Job job_;
  int64_t chunks_ = 0;
  std::atomic<int> callers_processor_;
  std::atomic<bool> dismissed_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  alignas(kFalseSharingBytes) std::atomic<bool> busy_{false};
};

}  // namespace hlod
