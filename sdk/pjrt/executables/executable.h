// A compiled program, and what a framework may ask about it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/tiered/tiered.h"
#include "sdk/pjrt/dispatch/pace.h"
#include "sdk/pjrt/executables/formats.h"
#include "sdk/pjrt/executables/messages.h"
#include "sdk/pjrt/executables/placement.h"
#include "sdk/pjrt/executables/reports.h"

namespace hlod::pjrt {

/// A compiled program that is ready to run, and needs no daemon for that.
struct Loaded {
  Loaded(Client& owner, Placement placement, v1::Signature signature, client::Tiered tiers);

  const hlod::Executable& code() const { return tiers.current(); }

  Client& owner;
  const Placement placement;
  const v1::Signature signature;
  const client::Tiered tiers;
  const std::string fingerprint;
  mutable Reports reports;
  const Pace pace{code()};
  const Formats parameters, results;

  // Several calls answer with a pointer to one of these lists.
  std::vector<abi::Element> result_elements;
  Ints result_dims;
  std::vector<size_t> result_ranks;
};

/// A framework's handle to a program. It serves as both PJRT_Executable and PJRT_LoadedExecutable.
struct Executable {
  std::shared_ptr<const Loaded> loaded;
  bool is_deleted = false;
};

}  // namespace hlod::pjrt
