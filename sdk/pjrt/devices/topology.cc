// Describes a client's devices. Frameworks put this in the keys under which they store executables.
#include "sdk/pjrt/devices/client.h"
#include "sdk/pjrt/devices/topology_abi.h"
#include "sdk/pjrt/executables/messages.h"
#include "sdk/pjrt/table.h"
#include "support/numbers.h"
#include "support/sha256.h"

namespace hlod::pjrt {
namespace {

std::string serialize_topology(const Client& client) {
  pb::Topology topology;
  topology.set_platform(client.platform);
  topology.set_version(client.version);
  topology.set_processes(client.world.processes());
  topology.set_devices_each(client.world.local_devices());
  return topology.SerializeAsString();
}

uint64_t fingerprint_topology(const Client& client) {
  return *parse_number<uint64_t>(sha256_hex(serialize_topology(client)).substr(0, 16), 16);
}

}  // namespace

void serve_topologies(Table& table) {
  static constexpr std::array<int, kMemoryKinds.size()> kKindIds = {0, 1, 2};
  table.answer<abi::ClientTopology>([](Client& client) { return &client; });
  table.answer<abi::TopologyName>([](Client& client) { return abi::Text(client.platform); });
  table.answer<abi::TopologyVersion>([](Client& client) { return abi::Text(client.version); });
  table.answer<abi::TopologyDevices>([](Client& client) { return std::span(client.devices); });
  table.answer<abi::TopologyAttributes>([](Client&) { return abi::List<abi::Option>{}; });
  table.answer<abi::TopologyMemoryKinds>([](Client&) { return std::span(kKindIds); });
  table.answer<abi::TopologyFingerprint>(
      [](Client& client) { return fingerprint_topology(client); });
  table.answer_with_bytes<abi::TopologySerialize>(
      [](Client& client) { return serialize_topology(client); });
}

}  // namespace hlod::pjrt
