// The plugin's table of functions, which GetPjrtApi() returns. Each folder here fills the slots for
// one kind of object: devices/, buffers/, executables/ and ffi/. jax/ holds what only JAX uses.
#pragma once

#include <string>

#include "sdk/pjrt/abi.h"
#include "sdk/pjrt/status.h"

namespace hlod::pjrt {

/// Returns a function that serves a call with `work(call)`. An exception becomes the call's status.
template <class Call, class Work>
abi::Function function_for(Work) {
  return [](void* call) noexcept -> Status* {
    try {
      Work{}(*static_cast<Call*>(call));
      return nullptr;
    } catch (const std::exception&) {
      return current_failure();
    }
  };
}

/// Slots are filled from lambdas that capture nothing, and one that is left alone answers
/// "unimplemented". Getters and destructors must neither throw nor wait: frameworks abort when one
/// fails, and call many of them while holding Python's GIL.
class Table : public abi::Table {
 public:
  Table();

  template <class Call, class Work>
  void serve(Work work) {
    slots[Call::kSlot] = function_for<Call>(work);
  }

  /// Answers a query with `get(subject)`.
  template <class Query, class Get>
  void answer(Get) {
    serve<Query>([](Query& call) { call.answer = Get{}(*call.subject); });
  }

  /// Answers with the string `get(subject)`, which lives until the framework releases it.
  template <class Export, class Get>
  void answer_with_bytes(Get) {
    serve<Export>([](Export& call) {
      auto* bytes = new std::string(Get{}(*call.subject));
      call.answer = *bytes;
      call.owner = bytes;
      call.release = [](void* owner) { delete static_cast<std::string*>(owner); };
    });
  }

  /// Makes a call succeed and do nothing.
  template <class Call>
  void ignore() {
    serve<Call>([](Call&) {});
  }

  /// Offers an extension, which must outlive the table, and fills in its abi::Extension.
  template <class Extension>
  void extend(Extension& extension) {
    abi::Extension& link = extension;
    link = {sizeof extension, Extension::kType, static_cast<abi::Extension*>(extensions)};
    extensions = &link;
  }
};

void serve_statuses(Table& table);
void serve_events(Table& table);
void serve_clients(Table& table);
void serve_devices(Table& table);
void serve_topologies(Table& table);
void serve_buffers(Table& table);
void serve_transfers(Table& table);
void serve_compiling(Table& table);
void serve_executables(Table& table);
void serve_reports(Table& table);
void serve_profiler(Table& table);
void serve_running(Table& table);
void serve_layouts(Table& table);
void serve_ffi(Table& table);

}  // namespace hlod::pjrt
