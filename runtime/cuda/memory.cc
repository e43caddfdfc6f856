#include "runtime/cuda/memory.h"

#include <bit>
#include <set>
#include <unordered_map>

#include "support/error.h"
#include "support/text.h"

namespace hlod::cuda {
namespace {

using api::check;
using api::driver;
using api::pointer_to;

/// Keeps idle blocks until a GPU runs short. Giving the lowest address first makes a program that
/// repeats itself get the same addresses again, for which its graphs were captured.
class MemoryPool {
 public:
  /// Never destroyed: arrays may outlive everything else in the process.
  static MemoryPool& instance() {
    static auto* const pool = new MemoryPool;
    return *pool;
  }

  api::Pointer take(size_t bytes) {
    const StreamLock stream_lock;
    const int number = gpu().number;
    if (const std::lock_guard lock(mutex_); true) {
      Blocks& idle = idle_[number];
      const auto block = idle.lower_bound({bytes, 0});
      if (block != idle.end() && block->first == bytes) return idle.extract(block).value().second;
    }
    api::Pointer memory = 0;
    const api::Status status = with_room([&] { return driver().cuMemAlloc_v2(&memory, bytes); });
    if (status == api::kOutOfMemory) {
      size_t free = 0, total = 0;
      driver().cuMemGetInfo_v2(&free, &total);
      fail(Fault::environment,
           "out of memory on GPU {} ({}): {} more is needed, and {} of its {} is free", number,
           gpu().name, size_text(bytes), size_text(free), size_text(total));
    }
    check(status, "allocate memory on the GPU");
    const std::lock_guard lock(mutex_);
    owners_[memory] = number;
    return memory;
  }

  static void give(std::byte* memory, size_t bytes) {
    if (has_forked()) return;
    MemoryPool& pool = instance();
    const std::lock_guard lock(pool.mutex_);
    pool.idle_[pool.owners_.at(pointer_to(memory))].emplace(bytes, pointer_to(memory));
  }

  void free_idle() {
    const StreamLock stream_lock;
    synchronize();
    const std::lock_guard lock(mutex_);
    for (const auto& [bytes, memory] : std::exchange(idle_[gpu().number], {})) {
      driver().cuMemFree_v2(memory);
      owners_.erase(memory);
    }
  }

 private:
  using Blocks = std::set<std::pair<size_t, api::Pointer>>;

  std::mutex mutex_;
  std::map<int, Blocks> idle_;  // By the GPU's number.
  std::unordered_map<api::Pointer, int> owners_;
};

/// Whether the driver knows this memory of the host's, as it does if some library has pinned it.
bool is_pinned(const std::byte* memory) {
  unsigned type = 0;
  return driver().cuPointerGetAttribute(&type, api::kMemoryType, pointer_to(memory)) ==
         api::kSuccess;
}

}  // namespace

Memory allocate(size_t bytes) {
  // Sixteen sizes per power of two, so that nearly equal requests share blocks.
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 16, 512);
  bytes = (std::max<size_t>(bytes, 1) + step - 1) / step * step;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<std::byte*>(MemoryPool::instance().take(bytes)),
          {bytes, MemoryPool::give}};
}

void free_idle_memory() { MemoryPool::instance().free_idle(); }

api::Status with_room(const std::function<api::Status()>& call, api::Status out_of_memory) {
  if (const api::Status status = call(); status != out_of_memory) return status;
  free_idle_memory();
  return call();
}

void upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const StreamLock stream_lock;
  check(driver().cuMemcpyHtoDAsync_v2(pointer_to(to), from, bytes, stream_lock.stream()),
        "copy an array to the GPU");
  // The driver has copied pageable memory by now. Pinned memory is read when the stream gets there.
  const auto* first = static_cast<const std::byte*>(from);
  if (is_pinned(first) || is_pinned(first + bytes - 1)) synchronize();
}

Memory upload(const void* from, size_t bytes) {
  Memory memory = allocate(bytes);
  upload(memory.get(), from, bytes);
  return memory;
}

void download(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  synchronize();  // The copy would wait too, but with the lock held.
  const StreamLock stream_lock;
  check(driver().cuMemcpyDtoHAsync_v2(to, pointer_to(from), bytes, stream_lock.stream()),
        "copy an array from the GPU");
  check(driver().cuStreamSynchronize(stream_lock.stream()), "finish the GPU's work");
}

Memory fetch_from_device(int device, const void* from, size_t bytes) {
  Memory memory = allocate(bytes);
  wait_for_device(device);
  copy_from_device(device, memory.get(), from, bytes);
  const int reader = current_device();
  const UseDevice source(device);
  wait_for_device(reader);
  return memory;
}

}  // namespace hlod::cuda
