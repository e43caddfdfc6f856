#include "sdk/pjrt/executables/placement.h"

#include <algorithm>
#include <numeric>

#include "sdk/pjrt/executables/messages.h"
#include "sdk/pjrt/executables/xla_options.h"

namespace hlod::pjrt {
namespace {

std::vector<int> read_assignment(const pb::Assignment& assignment, int replicas, int partitions) {
  std::vector<int> devices(replicas * partitions);
  std::iota(devices.begin(), devices.end(), 0);
  if (assignment.partitions().empty()) return devices;
  const auto is_whole = [&](const auto& partition) { return partition.devices_size() == replicas; };
  if (assignment.partitions_size() != partitions ||
      !std::ranges::all_of(assignment.partitions(), is_whole)) {
    refuse("the device assignment is not one of {} replicas by {} partitions", replicas,
           partitions);
  }
  for (int i = 0; i < std::ssize(devices); ++i) {
    devices[i] = static_cast<int>(assignment.partitions(i % partitions).devices(i / partitions));
  }
  return devices;
}

}  // namespace

Placement::Placement(Client& client, std::string_view options) : options(options) {
  const auto read = parse<pb::CompileOptions>(options);
  check_xla_options(read);
  const pb::CompileOptions::Build& build = read.build();
  const int64_t available = std::ssize(client.devices);
  const int64_t wanted_replicas = std::max<int64_t>(1, build.replicas());
  const int64_t wanted_partitions = std::max<int64_t>(1, build.partitions());
  if (wanted_replicas > available / wanted_partitions) {
    refuse("the program needs {} by {} devices, but there are {}; HLOD_DEVICES sets their number",
           wanted_replicas, wanted_partitions, available);
  }
  replicas = static_cast<int>(wanted_replicas);
  partitions = static_cast<int>(wanted_partitions);
  open_results.assign(build.open_results().begin(), build.open_results().end());
  if (read.portable()) return;
  devices = read_assignment(build.assignment(), replicas, partitions);
  for (int i = 0; i < count(); ++i) {
    if (Device& device = client.device(devices[i]); device.is_local()) {
      local_devices.push_back(&device);
      local_ids.push_back({i / partitions, i % partitions});
    }
  }
}

std::string Placement::assignment() const {
  if (devices.empty()) return {};
  pb::Assignment written;
  written.set_replica_count(replicas);
  written.set_partition_count(partitions);
  for (int partition = 0; partition < partitions; ++partition) {
    auto& by_replica = *written.add_partitions()->mutable_devices();
    for (int i = partition; i < count(); i += partitions) by_replica.Add(devices[i]);
  }
  return written.SerializeAsString();
}

}  // namespace hlod::pjrt
