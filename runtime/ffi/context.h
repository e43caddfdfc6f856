// What the caller of a run tells the run's FFI handlers.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace hlod::ffi {

/// An object of the caller's, which a handler asks for by the number of its type.
struct UserDatum {
  int64_t type;
  void* data;
};
using UserData = std::vector<UserDatum>;

/// All the replicas of a run share one context.
struct Context {
  std::span<const UserDatum> user_data = {};
  /// The device of each replica, numbered across the job. If it is empty, replica i has device i.
  std::span<const int> devices = {};
  int devices_per_process = 1;
  /// Replica i is partition `i % partitions` of the framework's replica `i / partitions`.
  int partitions = 1;
  /// It is drawn when a handler first asks for it.
  mutable std::atomic<int64_t> run_id = 0;
};

}  // namespace hlod::ffi
