// Lets a program on the GPU call the Python functions of JAX's callbacks.
// sdk/python/hlod_jax/_gpu_callbacks.py is the other side.
#include <atomic>
#include <optional>
#include <string>
#include <utility>

#include "runtime/kernels/replicas/host.h"
#include "support/error.h"

namespace hlod::pjrt {
namespace {

/// A hook cannot throw through C, so it calls `report_failure` on the same thread instead.
using CallbackHook = void (*)(int64_t callback, int replica, void* const* buffers,
                              void (*report_failure)(const char* message));

std::atomic<CallbackHook> callback_hook;

void call_back(int64_t callback, int replica, void* const* buffers) {
  static thread_local std::optional<std::string> failure;
  callback_hook.load()(callback, replica, buffers, [](const char* message) { failure = message; });
  if (failure) refuse("a callback failed:\n{}", *std::exchange(failure, std::nullopt));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_set_callback_hook(CallbackHook hook) {
  callback_hook = hook;
  set_host_function(call_back);
}

}  // namespace hlod::pjrt
