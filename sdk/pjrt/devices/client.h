// PJRT's client, which is the object that owns the devices. It is not hlod's client of the daemon.
#pragma once

#include <deque>
#include <vector>

#include "sdk/pjrt/devices/device.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/devices/world.h"
#include "sdk/pjrt/dispatch/queue.h"

namespace hlod::pjrt {

/// It lists the devices of every process in the job. Creating one does not contact the daemon.
struct Client {
  Client(const ClientOptions& options, const KeyValueStore& store);
  /// Waits for the queued runs, which use the client.
  ~Client();

  /// Refuses an id that no device has.
  Device& device(int64_t id);

  World world;
  std::deque<Device> owned_devices;
  std::vector<Device*> devices, local_devices;
  std::vector<MemorySpace*> memories;
  std::string platform{kPlatform};  ///< The option "platform_name" replaces it.
  /// The option "show_programs" says that the framework asks for an optimized program only in order
  /// to show it, so that it is worth a call to the daemon.
  bool shows_programs = false;
  const std::string version = platform_version();
  bool is_asynchronous = true;  ///< If the option "asynchronous" is false, every run is inline.
  Queue queue;
};

}  // namespace hlod::pjrt
