// The interface between an Executable and the device that runs its steps.
// runtime/exec/cpu_program.h and runtime/cuda/program.h are the two implementations.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cpu/memory.h"
#include "runtime/exec/workload.h"

namespace hlod {

struct Replica;

/// The memory that one replica works on in one run. The arrays and the scratch are the device's.
struct RunMemory {
  std::byte* scratch;
  std::span<void* const> parameters;
  std::span<void* const> results;
  Replica* replica = nullptr;
};

/// The steps of an executable, loaded for one kind of device. Many threads may use it at once.
class Program {
 public:
  virtual ~Program() = default;

  /// No other program in this process has, or ever had, the same number.
  uint64_t id() const { return id_; }

  /// Where the arrays that `run` takes must be.
  virtual Residence residence() const = 0;

  /// The work that `run` does on the host's processors.
  virtual Workload workload() const { return {}; }

  /// Precedes every run. It throws if this machine cannot run so many replicas of the program.
  virtual void prepare(int replicas) const = 0;

  /// Returns uninitialised memory of the device.
  virtual Memory allocate(size_t bytes) const = 0;
  virtual void copy_from_host(void* to, const void* from, size_t bytes) const = 0;
  /// Waits for the runs that have been started.
  virtual void copy_to_host(void* to, const void* from, size_t bytes) const = 0;

  /// A device may return while the run is only queued.
  virtual void run(const RunMemory& memory) const = 0;

 private:
  static inline std::atomic<uint64_t> last_id_;
  const uint64_t id_ = ++last_id_;
};

}  // namespace hlod
