// The simulator stands in for NVIDIA's driver and libraries. It allows no more than their manuals
// promise, and runs queued work as late as they allow, so that a missing wait gives a wrong result.
//
// These variables say what the machine has, and how it behaves:
//   HLOD_SIMULATED_GPUS, _ARCHITECTURE, _BYTES   the number of GPUs, their kind, the memory of each
//   HLOD_SIMULATED_DRIVER                        the driver's version, such as 12080
//   HLOD_SIMULATED_PAUSE                         a file. While it exists, no work finishes
//   HLOD_SIMULATED_FAULT                         a file. While it exists, kernels fail
//   HLOD_SIMULATOR_LOG                           a file that gets a line for each piece of work
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string_view>

#include "runtime/cuda/api.h"

namespace hlod::simulator {

using namespace cuda::api;

// Declaring the functions from the runtime's own lists holds the two to the same signatures.
#define HLOD_EXPORT(name, ...) extern "C" [[gnu::visibility("default")]] Status name(__VA_ARGS__);
HLOD_DRIVER_FUNCTIONS(HLOD_EXPORT)
HLOD_BLAS_FUNCTIONS(HLOD_EXPORT)
HLOD_FFT_FUNCTIONS(HLOD_EXPORT)
HLOD_DNN_FUNCTIONS(HLOD_EXPORT)
HLOD_NCCL_FUNCTIONS(HLOD_EXPORT)
/// hlod pins no memory itself, but other libraries in its process do.
HLOD_EXPORT(cuMemHostRegister_v2, void* memory, size_t bytes, unsigned flags)
#undef HLOD_EXPORT

inline constexpr Status kInvalidValue = 1, kInvalidContext = 201, kNoBinary = 209,
                        kInvalidPtx = 218, kInvalidHandle = 400, kLaunchFailed = 719,
                        kNotWhileCapturing = 900;

int64_t setting(const char* variable, int64_t otherwise);
void log(std::string_view line);

/// A GPU, and its primary context.
struct Gpu {
  int number;
  size_t total_bytes, used_bytes = 0;
  /// Once some work has failed, so does every later call in the context.
  std::optional<std::string> failure;
};

/// Throws if the thread has no current context.
Gpu& current_gpu();

/// An error that has its own status.
struct Refusal : std::runtime_error {
  Refusal(Status code, const std::string& why) : std::runtime_error(why), status(code) {}
  Status status;
};

/// Runs the body of an exported function, under the lock that guards the whole simulator. What it
/// throws becomes a status, and the text that cuGetErrorString gives.
Status call(const std::function<void()>& body);

using Work = std::function<void()>;

class Stream {
 public:
  /// Throws unless the stream belongs to the current context.
  static Stream& of(Handle stream);

  /// Queues `work`, or adds it to the graph that is being captured. `what` goes to the log.
  void submit(std::string_view what, Work work);
  void forbid_capture() const;
  uint64_t submitted() const { return finished_ + queue_.size(); }
  /// Runs the first `count` pieces of work. Throws if the context has failed.
  void finish(uint64_t count);
  void finish() { finish(submitted()); }

  Gpu& gpu = current_gpu();
  std::optional<std::vector<Work>> capture;

 private:
  std::deque<Work> queue_;
  uint64_t finished_ = 0;
};

/// The GPU whose work is being run.
const Gpu& running_gpu();

/// Counts these bytes against the current GPU's memory. Throws if there is no room.
void reserve(size_t bytes);
/// Throws unless these bytes lie in one allocation of that GPU.
std::byte* device_bytes(uint64_t address, size_t bytes, const Gpu& gpu = running_gpu());
template <class T>
T* device_array(const void* address, int64_t count) {
  return reinterpret_cast<T*>(device_bytes(pointer_to(address), count * sizeof(T)));
}

/// Rounds to the 11 significant bits that tensor cores keep of an f32.
float to_tf32(float x);

template <class T>
Status destroy(Handle object) {
  return call([&] { delete static_cast<T*>(object); });
}

}  // namespace hlod::simulator
