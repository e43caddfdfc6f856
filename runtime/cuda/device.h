#pragma once

#include <mutex>
#include <string>

#include "runtime/cpu/memory.h"

// A process uses one GPU: number HLOD_CUDA_DEVICE, or else LOCAL_RANK modulo the number of GPUs, or
// else the first. All work goes to one stream, so memory can be used again as soon as the last step
// that needs it has been queued. These functions may be called from any thread.

namespace hlod::cuda {

struct Gpu {
  int number;
  std::string name;
  int architecture;  ///< As in Target.
};

/// Loads the driver, or says why there is no GPU.
const Gpu& gpu();

/// Uninitialised, from a pool, and aligned to 256 bytes. Only the GPU can read it.
Memory allocate(size_t bytes);
/// `from` may change as soon as this returns.
void upload(void* to, const void* from, size_t bytes);
Memory upload(const void* from, size_t bytes);
/// These wait for all that has been queued.
void download(void* to, const void* from, size_t bytes);
void synchronize();

/// The right to call the driver and to queue work. A thread may hold several.
class StreamLock {
 public:
  StreamLock();
  StreamLock(StreamLock&&) = delete;
  ~StreamLock();

  void* stream() const;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

}  // namespace hlod::cuda
