#include "runtime/cuda/device.h"

#include <pthread.h>

#include <atomic>
#include <bit>
#include <optional>
#include <set>

#include "runtime/cuda/api.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace hlod::cuda {
namespace {

using api::check;
using api::driver;

std::atomic<bool> has_forked = false;

std::optional<int> number_in(const char* variable) {
  const std::string text = environment_variable(variable);
  if (text.empty()) return std::nullopt;
  const std::optional<int> number = parse_number<int>(text);
  if (!number || *number < 0) {
    fail(Fault::usage, "{} is '{}', which is no number of a GPU", variable, as_utf8(text));
  }
  return number;
}

int handle_of(int number) {
  int device = 0;
  check(driver().cuDeviceGet(&device, number), "find the GPU");
  return device;
}

/// This process's place among the ranks on its host. A launcher may run inside another, whose
/// variable is then the same for all ranks, so the innermost come first.
int local_rank() {
  for (const char* variable : {"LOCAL_RANK", "PJRT_LOCAL_PROCESS_RANK",
                               "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const std::optional<int> rank = number_in(variable)) return *rank;
  }
  return 0;
}

Gpu find_gpu() {
  const api::Status status = driver().cuInit(0);
  int count = 0;
  if (status != api::kNoDevice) {
    check(status, "start NVIDIA's driver");
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
  }
  if (count == 0)
    fail(Fault::environment, "NVIDIA's driver finds no GPU; see CUDA_VISIBLE_DEVICES");
  ::pthread_atfork(nullptr, nullptr, [] { has_forked = true; });

  std::optional<int> number = number_in("HLOD_CUDA_DEVICE");
  if (number >= count) {
    fail(Fault::usage, "HLOD_CUDA_DEVICE is {}, but the GPUs are 0 to {}", *number, count - 1);
  }
  if (!number) number = local_rank() % count;
  const int device = handle_of(*number);
  char name[256] = "";
  int major = 0, minor = 0;
  check(driver().cuDeviceGetName(name, sizeof name, device), "ask the GPU's name");
  check(driver().cuDeviceGetAttribute(&major, api::kMajorVersion, device), "ask the GPU's kind");
  check(driver().cuDeviceGetAttribute(&minor, api::kMinorVersion, device), "ask the GPU's kind");
  return {*number, name, 10 * major + minor};
}

struct Context {
  Context() {
    check(driver().cuDevicePrimaryCtxRetain(&handle, handle_of(gpu().number)), "open the GPU");
    check(driver().cuCtxPushCurrent_v2(handle), "use the GPU");
    const api::Status status = driver().cuStreamCreate(&stream, api::kNonBlockingStream);
    driver().cuCtxPopCurrent_v2(&handle);
    check(status, "make a stream");
  }

  /// Never destroyed: arrays may outlive everything else in the process.
  static Context& instance() {
    static auto* const context = new Context;
    if (has_forked) {
      fail(Fault::environment,
           "CUDA does not survive a fork, and this process's parent has used it; "
           "start processes with spawn");
    }
    return *context;
  }

  api::Handle handle = nullptr, stream = nullptr;
  std::recursive_mutex stream_lock;
};

/// Keeps idle blocks until the GPU runs short. Giving the lowest address first makes a program that
/// repeats itself get the same addresses again, for which its graphs were captured.
class MemoryPool {
 public:
  static MemoryPool& instance() {
    static auto* const pool = new MemoryPool;
    return *pool;
  }

  api::Pointer take(size_t bytes) {
    if (const std::lock_guard lock(mutex_); true) {
      const auto block = idle_.lower_bound({bytes, 0});
      if (block != idle_.end() && block->first == bytes) return idle_.extract(block).value().second;
    }
    const StreamLock stream_lock;
    api::Pointer memory = 0;
    api::Status status = driver().cuMemAlloc_v2(&memory, bytes);
    if (status == api::kOutOfMemory) {
      free_idle();
      status = driver().cuMemAlloc_v2(&memory, bytes);
    }
    if (status == api::kOutOfMemory) {
      size_t free = 0, total = 0;
      driver().cuMemGetInfo_v2(&free, &total);
      fail(Fault::environment,
           "GPU {} ({}) has too little memory: {} more is needed, and {} of its {} is free",
           gpu().number, gpu().name, size_text(bytes), size_text(free), size_text(total));
    }
    check(status, "allocate memory on the GPU");
    return memory;
  }

  static void give(std::byte* memory, size_t bytes) {
    if (has_forked) return;
    const std::lock_guard lock(instance().mutex_);
    instance().idle_.emplace(bytes, reinterpret_cast<api::Pointer>(memory));
  }

 private:
  void free_idle() {
    synchronize();
    const std::lock_guard lock(mutex_);
    for (const auto& [bytes, memory] : std::exchange(idle_, {})) driver().cuMemFree_v2(memory);
  }

  std::mutex mutex_;
  std::set<std::pair<size_t, api::Pointer>> idle_;
};

}  // namespace

const Gpu& gpu() {
  static const Gpu* const found = new Gpu(find_gpu());
  return *found;
}

int best_architecture() {
  if (gpu().architecture < 80) {
    fail(Fault::environment, "GPU {} ({}) is sm_{}, and hlod needs sm_80 or later", gpu().number,
         gpu().name, gpu().architecture);
  }
  return gpu().architecture < 90 ? 80 : 90;
}

Memory allocate(size_t bytes) {
  // Sixteen sizes per power of two, so that nearly equal requests share blocks.
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 16, 512);
  bytes = (std::max<size_t>(bytes, 1) + step - 1) / step * step;
  Context::instance();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<std::byte*>(MemoryPool::instance().take(bytes)),
          {bytes, MemoryPool::give}};
}

void upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const StreamLock stream_lock;
  check(driver().cuMemcpyHtoDAsync_v2(reinterpret_cast<api::Pointer>(to), from, bytes,
                                      stream_lock.stream()),
        "copy an array to the GPU");
}

Memory upload(const void* from, size_t bytes) {
  Memory memory = allocate(bytes);
  upload(memory.get(), from, bytes);
  return memory;
}

void download(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const StreamLock stream_lock;
  check(driver().cuMemcpyDtoHAsync_v2(to, reinterpret_cast<api::Pointer>(from), bytes,
                                      stream_lock.stream()),
        "copy an array from the GPU");
  synchronize();
}

void synchronize() {
  const StreamLock stream_lock;
  check(driver().cuStreamSynchronize(stream_lock.stream()), "finish the GPU's work");
}

StreamLock::StreamLock() : lock_(Context::instance().stream_lock) {
  check(driver().cuCtxPushCurrent_v2(Context::instance().handle), "use the GPU");
}

StreamLock::~StreamLock() {
  api::Handle context = nullptr;
  driver().cuCtxPopCurrent_v2(&context);
}

void* StreamLock::stream() const { return Context::instance().stream; }

}  // namespace hlod::cuda
