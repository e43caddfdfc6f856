#pragma once

// Runs the replicas of a program as threads of one process.

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/kernels/replicas/peers.h"
#include "runtime/kernels/replicas/seed.h"

namespace hlod {

namespace ffi {
struct Context;
}

/// What a kernel may know of the run that it is part of.
struct Replica {
  int number = 0;
  Seed seed;  ///< If the caller gave none, one is drawn when an rng op first needs it.
  Peers* peers = nullptr;
  int count = 1;  ///< How many replicas the run has.
  const ffi::Context* context = nullptr;
  std::map<uint32_t, uint64_t> rng_visits;  ///< How often each rng instruction has run.
  /// What the handlers of each foreign call keep until the run ends.
  std::map<const void*, std::shared_ptr<void>> foreign_states;
};

/// The replicas of one run, each on a thread of its own, and the exchanges between them.
class ReplicaSet final : public Peers {
 public:
  explicit ReplicaSet(int count) : count_(count), waits_(count) {}

  /// Runs `work` with each replica's number, and waits for all of them. If one throws, or if they
  /// deadlock, the others stop at their next exchange and the first error is rethrown. No replica
  /// starts unless every one of them has a thread.
  void run(const std::function<void(int)>& work);

  void exchange(int self, const Handover& handover, const std::byte* operand,
                std::byte* result) override;
  bool are_threads() const override { return true; }

 private:
  struct Offer {
    uint64_t signature;
    const std::byte* data;
  };
  using Condition = std::function<bool()>;

  void run_one(int self, const std::function<void(int)>& work);
  void wait(std::unique_lock<std::mutex>& lock, int self, const Condition& ready);
  void fail_if_stuck();
  void stop(std::exception_ptr error);

  const int count_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, Offer> offers_;  ///< By (source, reader).
  std::vector<const Condition*> waits_;          ///< What each replica waits for, if anything.
  int finished_ = 0;
  std::exception_ptr error_;
};

}  // namespace hlod
