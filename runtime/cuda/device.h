// The process's GPUs.
//
// A process numbers its devices from 0. Device 0 is GPU number HLOD_CUDA_DEVICE, or else the one
// for the process's local rank, and the others follow. If there are too few GPUs, devices share
// them. Each thread has a current device, to which all the functions in this folder refer.
//
// All of a GPU's work goes to one stream, so memory can be used again as soon as the last step that
// needs it has been queued. These functions may be called from any thread.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "runtime/cuda/api.h"

namespace hlod::cuda {

/// Makes a device this thread's current one, for as long as it exists. That needs no GPU.
class UseDevice {
 public:
  explicit UseDevice(int device);
  UseDevice(const UseDevice&) = delete;
  ~UseDevice();

 private:
  int before_;
};

int current_device();
/// Tells how many devices each rank of this host has, so that they take different GPUs. Call it
/// before any is used.
void set_devices_per_rank(int count);

struct Gpu {
  int number;
  std::string name;
  int architecture;  ///< As in CudaTarget.
  api::Uuid uuid;
};

/// Loads the driver on first use. Throws an error that says why, if there is no GPU.
const Gpu& gpu();
bool shares_gpu_with(int device);
/// Whether this process is a child of one that has used CUDA, and so cannot.
bool has_forked();

/// The latest CudaTarget::architecture whose code the GPU runs. Throws if the GPU is too old.
int best_architecture();

/// Returns the current GPU's own T, which is made on first use. It is never destroyed, since arrays
/// may outlive everything else in the process.
template <class T>
T& per_gpu() {
  struct Slot {
    std::mutex mutex;
    T* object = nullptr;
  };
  static std::mutex mutex;
  static auto* const slots = new std::map<int, Slot>;
  const int number = gpu().number;
  std::unique_lock finding(mutex);
  Slot& slot = (*slots)[number];
  finding.unlock();
  const std::lock_guard making(slot.mutex);
  if (!slot.object) slot.object = new T;
  return *slot.object;
}

/// A thread must hold this lock in order to call the driver and to queue work. It is recursive. A
/// thread must not hold those of two GPUs at once.
class StreamLock {
 public:
  StreamLock();
  StreamLock(StreamLock&&) = delete;
  ~StreamLock();

  api::Handle stream() const;

 private:
  friend class Event;
  friend void copy_from_device(int device, void* to, const void* from, size_t bytes);
  struct Context;

  Context& context_;
};

/// The end of all the work that the current GPU has been given so far.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  ~Event();

  /// Waits for it, and throws if that work has failed. Other threads may queue more meanwhile.
  void wait() const;
  /// Has the current GPU's later work wait for it.
  void precede_later_work() const;

 private:
  api::Handle context_;
  api::Handle handle_ = nullptr;
};

/// Waits for all that has been queued.
void synchronize();
/// Has the current GPU's later work wait for all that `device` has been given so far.
void wait_for_device(int device);
/// Queues a copy from that device's memory. Call wait_for_device on both sides.
void copy_from_device(int device, void* to, const void* from, size_t bytes);

}  // namespace hlod::cuda
