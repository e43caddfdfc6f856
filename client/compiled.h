// The daemon's answer to a compile.
#pragma once

#include "proto/service.pb.h"
#include "support/shared_bytes.h"

namespace hlod::client {

struct Compiled {
  v1::CompileResponse details;  ///< Without the executable.
  /// A large one lies in pages that the daemon's other clients share.
  SharedBytes executable;
};

}  // namespace hlod::client
