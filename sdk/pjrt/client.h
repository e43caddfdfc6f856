#pragma once

#include <deque>
#include <vector>

#include "sdk/pjrt/device.h"
#include "sdk/pjrt/identity.h"
#include "sdk/pjrt/world.h"

namespace hlod::pjrt {

/// A framework's view of the job: its devices. Making one reaches no daemon.
struct Client {
  Client(const ClientOptions& options, const KeyValueStore& store);

  Device& device(int64_t id);

  World world;
  std::deque<Device> owned_devices;
  std::vector<Device*> devices, local_devices;
  std::vector<MemorySpace*> memories;
  const std::string version = platform_version();
};

}  // namespace hlod::pjrt
