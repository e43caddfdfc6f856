// The process's GPU, and its memory.
//
// A process uses one GPU: number HLOD_CUDA_DEVICE, or else its local rank modulo the number of
// GPUs, or else the first. All work goes to one stream, so memory can be used again as soon as the
// last step that needs it has been queued. These functions may be called from any thread.
#pragma once

#include <mutex>
#include <string>

#include "runtime/cpu/memory.h"

namespace hlod::cuda {

struct Gpu {
  int number;
  std::string name;
  int architecture;  ///< As in CudaTarget.
};

/// Loads the driver on first use. Throws an error that says why, if there is no GPU.
const Gpu& gpu();

/// The latest CudaTarget::architecture whose code the GPU runs. Throws if the GPU is too old.
int best_architecture();

/// Returns uninitialised memory from a pool, aligned to 256 bytes. Only the GPU can read it.
Memory allocate(size_t bytes);
/// `from` may change as soon as this returns.
void upload(void* to, const void* from, size_t bytes);
Memory upload(const void* from, size_t bytes);
/// These wait for all that has been queued.
void download(void* to, const void* from, size_t bytes);
void synchronize();

/// A thread must hold this lock in order to call the driver and to queue work. It is recursive.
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
