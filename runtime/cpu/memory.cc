#include "runtime/cpu/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>

#include "support/error.h"
#include "support/memory_limit.h"

namespace hlod {
namespace {

constexpr size_t kAlignment = 64;
/// Smaller blocks go to malloc, which keeps their pages anyway.
constexpr size_t kSmallestPooled = size_t{32} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
/// The limits on a process can change. Reading them takes several files, which costs little beside
/// the page faults of a block of this size. For smaller blocks they are read now and then.
constexpr size_t kWorthReadingLimits = size_t{16} << 20;
constexpr std::chrono::seconds kLimitsStayFresh{1};

/// Eight sizes per power of two, so that nearly equal requests share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) / step * step;
}

/// Keeps released blocks for later requests, as far as the process has room to spare for them.
class MemoryPool {
 public:
  /// Never destroyed: results may outlive everything else in the process.
  static MemoryPool& instance() {
    static MemoryPool* const pool = new MemoryPool;
    return *pool;
  }

  /// Gives null if there is no memory.
  void* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto [first, last] = by_size_.equal_range(bytes);
    // The last of equal sizes was returned last, and is the likeliest to be in cache.
    void* block = first != last ? remove(std::prev(last)) : grow(bytes);
    if (!block) return nullptr;
    used_ += bytes;
    most_used_ = std::max(most_used_, used_);
    // A cgroup refuses no mapping, but kills the process that fills one. So room is made here,
    // before the caller writes to the block.
    trim_to(most_idle());
    return block;
  }

  void give(void* block, size_t bytes) {
    const std::lock_guard lock(mutex_);
    used_ -= bytes;
    idle_ += bytes;
    by_size_.emplace(bytes, by_age_.insert(by_age_.end(), {block, bytes}));
    trim_to(most_idle());
  }

  void release_idle() {
    const std::lock_guard lock(mutex_);
    trim_to(0);
  }

 private:
  struct Block {
    void* start;
    size_t bytes;
  };
  using BySize = std::multimap<size_t, std::list<Block>::iterator>;

  MemoryPool() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  /// The limit on idle memory. It is no more than was ever in use at once, and it leaves most of
  /// the room to the rest of the process, which cannot ask the pool for its blocks.
  size_t most_idle() const {
    return std::min({most_used_, room_ / 8, (room_ - std::min(room_, used_)) / 2});
  }

  /// Unmaps the blocks that have been idle for longest.
  void trim_to(size_t bytes) {
    while (idle_ > bytes) {
      const size_t oldest = by_age_.front().bytes;
      munmap(remove(by_size_.lower_bound(oldest)), oldest);
    }
  }

  void* grow(size_t bytes) {
    if (const auto now = std::chrono::steady_clock::now();
        bytes >= kWorthReadingLimits || now >= room_expires_) {
      room_ = memory_room(used_ + idle_);
      room_expires_ = now + kLimitsStayFresh;
    }
    if (void* block = map(bytes)) return block;
    trim_to(0);
    return map(bytes);
  }

  static void* map(size_t bytes) {
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return nullptr;
    if (bytes >= kHugePage) madvise(block, bytes, MADV_HUGEPAGE);
    return block;
  }

  void* remove(BySize::iterator entry) {
    const Block block = *entry->second;
    by_age_.erase(entry->second);
    by_size_.erase(entry);
    idle_ -= block.bytes;
    return block.start;
  }

  std::mutex mutex_;
  std::list<Block> by_age_;
  BySize by_size_;
  size_t used_ = 0, most_used_ = 0, idle_ = 0;
  size_t room_ = 0;  ///< What memory_room() last said.
  std::chrono::steady_clock::time_point room_expires_;
};

/// glibc's aligned_alloc bypasses the thread's cache, which shows in a call of a small program. So
/// this aligns a larger block itself, and notes in the byte before the result how far it moved.
void* take_small(size_t bytes) {
  const size_t padded = (bytes / kAlignment + 2) * kAlignment;
  auto* block = static_cast<uint8_t*>(std::malloc(padded));
  if (!block) {
    release_idle_memory();
    block = static_cast<uint8_t*>(std::malloc(padded));
    if (!block) return nullptr;
  }
  const uint8_t shift = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  block[shift - 1] = shift;
  return block + shift;
}

void give_small(std::byte* memory) { std::free(memory - std::to_integer<size_t>(memory[-1])); }

}  // namespace

void ReturnToPool::operator()(std::byte* memory) const {
  if (other_pool) {
    other_pool(memory, bytes);
  } else if (bytes < kSmallestPooled) {
    give_small(memory);
  } else {
    MemoryPool::instance().give(memory, size_class(bytes));
  }
}

Memory allocate(size_t bytes) {
  void* memory =
      bytes < kSmallestPooled ? take_small(bytes) : MemoryPool::instance().take(size_class(bytes));
  if (!memory) fail(Fault::environment, "out of memory: could not allocate {} bytes", bytes);
  return {static_cast<std::byte*>(memory), {bytes}};
}

void release_idle_memory() { MemoryPool::instance().release_idle(); }

}  // namespace hlod
