// Counts the memory that a device's buffers take, for a framework's statistics.
#pragma once

#include <atomic>
#include <cstdint>

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

/// It may be used from many threads. If they race, it may miss a peak or an allocation, which
/// spares each buffer all but two locked instructions.
class alignas(64) Usage {
 public:
  /// The result outlives the device, as a buffer that NumPy still views may.
  static Usage& of(const Device& device);

  void add(int64_t bytes) {
    raise(peak_, bytes_ += bytes);
    raise(largest_, bytes);
    allocations_.store(allocations_ + 1, std::memory_order_relaxed);
  }
  void remove(int64_t bytes) { bytes_ -= bytes; }
  /// A run's scratch memory counts only towards the peak.
  void note_scratch(int64_t bytes) { raise(peak_, bytes_ + bytes); }

  void report(abi::DeviceUsage& call) const;
  /// Forgets all but the bytes in use.
  void clear();

 private:
  static void raise(std::atomic<int64_t>& record, int64_t value) {
    if (value > record) record.store(value, std::memory_order_relaxed);
  }

  std::atomic<int64_t> bytes_ = 0, peak_ = 0, allocations_ = 0, largest_ = 0;
};

}  // namespace hlod::pjrt
