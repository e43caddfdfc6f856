// The ABI of the calls about a topology, which describes a job's devices. A client is its own.
#pragma once

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt::abi {

using TopologyName = Query<84, Client, Text>;
using TopologyVersion = Query<85, Client, Text>;
using TopologyDevices = Query<86, Client, List<Device*>>;
using TopologySerialize = Export<87, Client>;
using TopologyAttributes = Query<88, Client, List<Option>>;
using ClientTopology = Query<95, Client, Client*>;
using TopologyFingerprint = Query<133, Client, uint64_t>;
using TopologyMemoryKinds = Query<137, Client, List<int>>;

}  // namespace hlod::pjrt::abi
