// The queue of jobs that are waiting for a worker. See docs/jobs.md.
#pragma once

#include <list>
#include <map>

#include "daemon/jobs/caller.h"
#include "daemon/peer.h"

namespace hlod::daemon {

/// Decides which job gets a worker next. This is the daemon's only queue. Thread-safe.
///
/// A job needs a slot to run. Slots go round-robin among users, and within a user among its
/// processes. If long jobs hold all the slots, a quick job gets an extra one.
class Scheduler {
 public:
  using Clock = std::chrono::steady_clock;

  /// A job gets an extra slot only while fewer than this many are in use. Large eager jobs may run
  /// long too, so they cannot take them all.
  enum class Size { large = 0, large_but_eager = 2, small = 4 };

  /// The right to use one worker, which lasts until this is destroyed.
  class Slot {
   public:
    /// Waits for the slot. Throws protocol::Busy if the queue is full.
    Slot(Scheduler& scheduler, const Peer& client, Size size, const Caller& caller);
    Slot(const Slot&) = delete;
    ~Slot();

   private:
    friend Scheduler;
    enum class State { waiting, held, held_as_extra, refused };

    Scheduler& scheduler_;
    const Peer client_;
    const Size size_;
    State state_ = State::waiting;
    Clock::time_point granted_;
    std::condition_variable decided_;
  };

  /// A job counts as long once it has held its slot for `long_job`.
  Scheduler(int slots, int queue_limit, Clock::duration long_job = std::chrono::milliseconds(50))
      : slots_(slots), queue_limit_(queue_limit), long_job_(long_job) {}

  int queued();

 private:
  /// The jobs of one user or one process.
  struct Share {
    int waiting = 0;
    int running = 0;
    uint64_t place = 0;  ///< The position in the round-robin. The lowest goes first.
  };
  static constexpr pid_t kAllProcesses = -1;

  Share& user_of(const Slot& slot) { return shares_[{slot.client_.uid, kAllProcesses}]; }
  Share& process_of(const Slot& slot) { return shares_[{slot.client_.uid, slot.client_.pid}]; }

  void enter(Slot& slot);
  void leave(Slot& slot);
  void hand_out_slots();
  Slot* next_in_line(int least_extras);
  void grant(Slot& slot, Slot::State state);
  void refuse_from_longest_line();

  const int slots_;
  const int queue_limit_;
  const Clock::duration long_job_;

  std::mutex mutex_;
  std::list<Slot*> waiting_;  // Both lists are oldest first.
  std::list<Slot*> running_;
  int extras_ = 0;
  std::map<std::pair<uid_t, pid_t>, Share> shares_;
  uint64_t last_place_ = 0;
};

}  // namespace hlod::daemon
