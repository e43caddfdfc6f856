// PJRT's call for a cost analysis, and its extension for shardings. tests/sdk/pjrt_abi.py checks
// them, as it does sdk/pjrt/abi.h.
#pragma once

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt::abi {

using ExecutableCosts = Query<46, Executable, Counted<Option>>;

/// Each text is a serialized Sharding. The lists are null for a program of one partition.
struct Shardings : Header {
  Executable* subject;
  Texts answer;
};

struct ShardingsExtension : Extension {
  static constexpr int kType = 19;

  Function of_parameters, of_results;
};

}  // namespace hlod::pjrt::abi
