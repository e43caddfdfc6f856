// Devices and their memory spaces. A device is only a number: in a run, each gets its own thread.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

inline constexpr std::string_view kPlatform = "hlod";
inline constexpr std::string_view kMemoryKind = "device";

/// Frameworks require one for each device, although all of a process's devices share its memory.
struct MemorySpace {
  explicit MemorySpace(Device* device);

  const abi::MemoryMethods* methods;
  Device* device;
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<void>> framework_data;
};

struct Device {
  Device(int id, int process, int local_id);

  bool is_local() const { return local_id >= 0; }

  int id, process;
  int local_id;  ///< It is -1 for another process's device.
  std::string name;
  MemorySpace own_memory{this};
  MemorySpace* memory = &own_memory;
};

}  // namespace hlod::pjrt
