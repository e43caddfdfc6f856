// How the threads of a team share the ranges of parallel_for. It is private to thread_pool.cc,
// which says where those threads come from.
#pragma once

#include <array>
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

/// Any thread may bring a job, and counts as member 0 of it. The other members serve all the jobs.
/// A member may come late or never, since those that are there steal its share.
class Team {
 public:
  static constexpr int kMostMembers = 1024;

  explicit Team(int members);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  void run(Job job);
  /// Works as member `self` until the team is dismissed.
  void serve(int self);
  void dismiss();

 private:
  /// Two cache lines, since processors fetch them in pairs.
  static constexpr size_t kFalseSharingBytes = 128;
  /// Beyond so many jobs at once, a new one runs on its caller's thread alone.
  static constexpr int kSlots = 64;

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

  /// Who may claim them is here too, so that no thread that comes late can join the wrong job.
  struct alignas(8) Chunks {
    uint16_t begin = 0, end = 0;
    uint16_t threads = 0;
    int16_t parent = -1;  ///< The slot of the job inside which this one was brought.

    int size() const { return end - begin; }
  };

  /// A thread that looks for chunks. One that waits for a job of its own takes only those of the
  /// jobs inside that. Others could hold it up, or need the thread's workspace while it is in use.
  struct Claimant {
    int member = 0;
    int waits_for = -1;
  };

  /// The chunks of one member that nobody has claimed yet.
  struct alignas(kFalseSharingBytes) Share {
    /// Takes half of what is left: the owner from the front, and a thief from the back.
    Chunks claim(Claimant claimant, bool owner);

    std::atomic<Chunks> unclaimed;
  };

  /// A place for one job.
  struct Slot {
    void run(Chunks claimed);

    std::vector<Share> shares;
    std::atomic<int> shares_in_use{0};
    /// The low half counts the unfinished chunks, and the high half the jobs brought inside them.
    Signal state;
    Job job;
    int64_t chunks = 0;
    std::atomic<bool> failed{false};
    std::exception_ptr failure;
  };

  int take_slot();
  void publish(int number, const Job& job, int parent, int limit);
  void finish(int number);
  void work(int number, Claimant claimant);
  void work_on_all(Claimant claimant);

  const int members_;
  std::array<std::atomic<Slot*>, kSlots> slots_{};  ///< Each is made when it is first taken.
  Signal threads_;  ///< The last job's limit. The members beyond it sleep until it grows.
  Signal epoch_;
  std::atomic<uint64_t> open_{0};  ///< A bit for each slot that may have unclaimed chunks.
  std::atomic<int> callers_processor_;
  std::atomic<bool> dismissed_{false};
  alignas(kFalseSharingBytes) std::atomic<uint64_t> taken_{0};
  std::atomic<int> callers_{0};  ///< The threads outside the team that are in run().
};

}  // namespace hlod
