// The FFI handler that calls the Python functions of JAX's callbacks.
// sdk/python/hlod_jax/_callbacks.py is the other side.
//
// jaxlib has such a handler, but hands out only the last of its stages, which cannot run without
// the first. So hlod brings its own, as JAX's GPU plugin does, and jaxlib gives it the functions.
#include <atomic>
#include <span>
#include <vector>

#include "runtime/abi/element_type.h"
#include "runtime/ffi/abi.h"
#include "runtime/ffi/registry.h"
#include "runtime/kernels/replicas/host.h"

namespace hlod::pjrt {
namespace {

using HandlerError = ffi::abi::Error;

/// jaxlib adds this to the user data of each run, under a number that it keeps for its plugins.
struct PythonFunctions {
  static constexpr int64_t kType = 7357244197867843242;

  void* const* functions;
  uint32_t count;
};

struct PythonArray {
  const char* dtype;  ///< It is null for a token.
  int bits;
  void* data;
  int64_t rank;
  const int64_t* dims;
};

/// `arrays` holds the operands and then the results. It returns null, or what `failure` gave it.
using PythonHook = HandlerError*(void* function, const PythonArray* arrays, int64_t operands,
                                 int64_t results, HandlerError* (*failure)(const char* message));

std::atomic<PythonHook*> python_hook;

HandlerError* callback_failure(const char* message) {
  return new HandlerError{ffi::abi::Code::internal, message};
}

/// Returns null unless the call's one attribute is the index of a function of this run.
void* function_of(const ffi::abi::CallFrame& frame) {
  const ffi::abi::Attributes& attributes = frame.attributes;
  if (attributes.count != 1 || attributes.kinds[0] != ffi::abi::Attributes::scalar) return nullptr;
  const auto& scalar = *static_cast<const ffi::abi::Scalar*>(attributes.values[0]);
  if (scalar.element != static_cast<int>(ElementType::u64)) return nullptr;
  const uint64_t index = *static_cast<const uint64_t*>(scalar.value);

  ffi::abi::Lookup<const int64_t*, void*> lookup{
      {{sizeof lookup}, frame.invocation}, &PythonFunctions::kType, nullptr};
  delete frame.api->user_data(&lookup);
  const auto* given = static_cast<const PythonFunctions*>(lookup.answer);
  return given && index < given->count ? given->functions[index] : nullptr;
}

HandlerError* call_python(ffi::abi::CallFrame* frame) {
  if (frame->extensions) return nullptr;  // It has no metadata beside the defaults.
  void* const function = function_of(*frame);
  if (!function) {
    return callback_failure("hlod: the program has a callback, but JAX gave no function for it");
  }
  std::vector<PythonArray> arrays;
  for (const ffi::abi::Buffers& buffers : {frame->operands, frame->results}) {
    for (const ffi::abi::Buffer* buffer : std::span(buffers.buffers, buffers.count)) {
      const TypeInfo& type = info(static_cast<ElementType>(buffer->element));
      arrays.push_back({type.type == ElementType::token ? nullptr : type.numpy.data(), type.bits,
                        buffer->data, buffer->rank, buffer->dims});
    }
  }
  const DefaultFloatMode mode;
  return python_hook.load()(function, arrays.data(), frame->operands.count, frame->results.count,
                            callback_failure);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_serve_python_callbacks(PythonHook* hook) {
  python_hook = hook;
  ffi::register_target("xla_ffi_python_cpu_callback", {.execute = call_python});
  ffi::register_target("xla_ffi_partitioned_python_cpu_callback", {.execute = call_python});
}

}  // namespace hlod::pjrt
