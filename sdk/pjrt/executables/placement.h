// Which devices a program runs on, as the framework's compile options decide.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sdk/pjrt/devices/client.h"

namespace hlod::pjrt {

/// PJRT runs a program on `replicas` times `partitions` devices. To hlod's runtime each of these
/// is simply a replica, whose number is `replica * partitions + partition`.
struct Placement {
  /// `options` is a serialized CompileOptions. An empty one asks for the first device.
  Placement(Client& client, std::string_view options);

  int count() const { return replicas * partitions; }
  /// Returns a serialized Assignment, which is empty for a portable executable.
  std::string assignment() const;

  std::string options;
  int replicas, partitions;
  std::vector<bool> open_results;      ///< See messages.proto.
  std::vector<int> devices;            ///< It is empty if each run names its device.
  std::vector<Device*> local_devices;  ///< Those of `devices` that are in this process.
  std::vector<abi::LogicalId> local_ids;
};

}  // namespace hlod::pjrt
