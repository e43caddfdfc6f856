#pragma once

#include <cstddef>
#include <memory>

namespace hlod {

struct ReturnToPool {
  size_t bytes = 0;
  void (*other_pool)(std::byte* memory, size_t bytes) = nullptr;  ///< For a GPU's memory.
  void operator()(std::byte* memory) const;
};

/// Whose memory an array is in.
enum class Residence { host, gpu };

/// Uninitialised memory, aligned to 64 bytes. It may be released on any thread, at any time.
using Memory = std::unique_ptr<std::byte[], ReturnToPool>;

/// Takes memory from a process-wide pool, since fresh pages cost more than most kernels.
/// The pool gives up its idle blocks before this fails.
Memory allocate(size_t bytes);

/// Returns to the operating system all the memory that the pool keeps for later runs.
void release_idle_memory();

}  // namespace hlod
