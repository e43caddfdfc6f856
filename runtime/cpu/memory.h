// The allocator for results and scratch memory.
#pragma once

#include <cstddef>
#include <memory>

namespace hlod {

struct ReturnToPool {
  size_t bytes = 0;
  void (*other_pool)(std::byte* memory, size_t bytes) = nullptr;  ///< Takes back a GPU's memory.
  void operator()(std::byte* memory) const;
};

/// Whether an array is in the host's memory or in the GPU's.
enum class Residence { host, gpu };

/// Uninitialised memory, aligned to 64 bytes. It may be released on any thread, at any time.
using Memory = std::unique_ptr<std::byte[], ReturnToPool>;

/// Takes memory from a process-wide pool, because faulting in fresh pages costs more than most
/// kernels do. The pool frees its idle blocks before this fails.
Memory allocate(size_t bytes);

/// Returns to the operating system all the memory that the pool keeps for later runs.
void release_idle_memory();

}  // namespace hlod
