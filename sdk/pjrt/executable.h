#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/tiered/tiered.h"
#include "sdk/pjrt/client.h"
#include "sdk/pjrt/module.h"

namespace hlod::pjrt {

/// Where a framework's compile options put a program. Each pair of a replica and a partition is one
/// of the runtime's replicas, numbered replica by replica.
struct Placement {
  Placement(Client& client, std::string_view options);

  int count() const { return replicas * partitions; }

  std::string options;  ///< As they came.
  pb::CompileOptions::Build build;
  int replicas, partitions;
  std::vector<int> devices;  ///< Empty if each run names its device.
  std::vector<Device*> local_devices;
  std::vector<abi::LogicalId> local_ids;
};

/// A compiled program. It needs no daemon any more.
struct Loaded {
  Loaded(Client& owner, Placement placement, pb::Signature signature, client::Tiered tiers);

  const hlod::Executable& code() const { return tiers.current(); }

  /// A token is no array to the runtime, but the framework passes and expects a buffer for each.
  struct Parameter {
    bool is_token = false;
    bool is_donated = false;
  };

  Client& owner;
  const Placement placement;
  const pb::Signature signature;
  const client::Tiered tiers;
  const std::string fingerprint;
  std::vector<Parameter> parameters;
  std::vector<bool> result_is_token;

  // What the framework asks for, in the forms that it takes.
  std::vector<abi::Element> result_elements;
  Ints result_dims;
  std::vector<size_t> result_ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

struct Executable {
  std::shared_ptr<const Loaded> loaded;
  bool is_deleted = false;
};

}  // namespace hlod::pjrt
