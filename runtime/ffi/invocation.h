// The runtime's side of one call of a handler.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/ffi/abi.h"
#include "runtime/ffi/context.h"
#include "runtime/kernels/replicas/replicas.h"

namespace hlod::ffi {

/// An object that one stage of a handler leaves for the later ones.
struct State {
  int64_t type = 0;
  std::shared_ptr<void> object;
};

struct Invocation {
  abi::Stage stage = abi::Stage::instantiate;
  const Replica* replica = nullptr;  ///< It is null during instantiation.
  /// The state of each stage before `execute`, or null if the target lacks that stage.
  State* states[3] = {};
};

}  // namespace hlod::ffi
