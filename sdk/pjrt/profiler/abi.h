// PJRT's profiler extension. tests/sdk/pjrt_abi.py checks it, as it does sdk/pjrt/abi.h.
#pragma once

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

struct Profiler;  // It is opaque to the framework.

namespace abi {

// These calls have no list of extensions, and frameworks leave their sizes unset.

struct ProfilerCreate {
  size_t size;
  Text options;
  Profiler* answer;
};

struct ProfilerCommand {
  size_t size;
  Profiler* subject;
};

struct ProfilerCollect : ProfilerCommand {
  /// A serialized XSpace. If the caller leaves it null, it gets the profiler's own copy.
  char* data;
  size_t bytes;
};

struct ProfilerFunctions : Header {
  Function destroy_status, status_message, status_code;
  Function create, destroy, start, stop, collect;
};

struct ProfilerExtension : Extension {
  static constexpr int kType = 1;

  const ProfilerFunctions* functions;
  int64_t context;  ///< Only the extension of a call has one.
};

}  // namespace abi
}  // namespace hlod::pjrt
