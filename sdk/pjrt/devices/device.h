// Devices and their memory spaces. A device is only a number: in a run, each gets its own thread.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

inline constexpr std::string_view kPlatform = "hlod";
/// The kinds of memory that XLA's CPU backend has. The first is the default.
inline constexpr std::array<std::string_view, 3> kMemoryKinds = {"device", "pinned_host",
                                                                 "unpinned_host"};

/// A space is only a label on a buffer: a device's spaces are one memory, as are all CPU devices'.
struct MemorySpace {
  MemorySpace(Device* device, int kind);

  const abi::MemoryMethods* methods;
  Device* device;
  int kind;  ///< An index into kMemoryKinds.
  std::string name;
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<void>> framework_data;
};

struct Device {
  Device(int id, int process, int local_id);

  bool is_local() const { return local_id >= 0; }

  int id, process;
  int local_id;  ///< It is -1 for another process's device.
  std::string name;
  MemorySpace spaces[kMemoryKinds.size()] = {{this, 0}, {this, 1}, {this, 2}};
  const std::array<MemorySpace*, kMemoryKinds.size()> memories = {spaces, spaces + 1, spaces + 2};
  MemorySpace* const memory = spaces;  ///< The default.
};

}  // namespace hlod::pjrt
