// The ABI of PJRT's extension for layouts.
#pragma once

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

struct LayoutText;  // It is opaque to the framework.

namespace abi {

struct LayoutDestroy : Header {
  LayoutText* subject;
};

struct LayoutSerialize : Header {
  const LayoutText* subject;
  Text answer;
  void* owner;
  void (*release)(void*);
};

/// The subject is a client or its topology.
struct DefaultLayout : Header {
  Client* subject;
  Element element;
  List<int64_t> dims;
  LayoutText* answer;
};

struct BufferLayout : Header {
  Buffer* subject;
  LayoutText* answer;
};

/// The layouts of the parameters or of the results, which the executable goes on owning.
struct ExecutableLayouts : Header {
  Executable* subject;
  Counted<const LayoutText*> answer;
};

struct LayoutsExtension : Extension {
  static constexpr int kType = 4;

  Function destroy, serialize, of_client, of_buffer, of_topology, of_results, of_parameters;
};

}  // namespace abi
}  // namespace hlod::pjrt
