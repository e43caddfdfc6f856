#include "cache/kernel_memory.h"

#include <utility>

namespace hlod::cache {
namespace {

/// An estimate of the overhead of the digest, the map and the allocator.
constexpr size_t kBytesBesideCode = 256;

}  // namespace

std::vector<SharedKernel> KernelMemory::find(const std::vector<std::string>& digests) {
  std::vector<SharedKernel> found(digests.size());
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < digests.size(); ++i) {
    if (const auto young = younger_.find(digests[i]); young != younger_.end()) {
      found[i] = young->second;
    } else if (const auto old = older_.find(digests[i]); old != older_.end()) {
      found[i] = old->second;
      add(found[i]);
    }
  }
  return found;
}

void KernelMemory::put(const std::vector<SharedKernel>& kernels) {
  const std::lock_guard lock(mutex_);
  for (const SharedKernel& kernel : kernels) {
    if (kernel) add(kernel);
  }
}

void KernelMemory::add(const SharedKernel& kernel) {
  // The map's key points into its kernel, so the two are replaced together.
  if (younger_.erase(kernel->digest) == 0) younger_bytes_ += kernel->code.size() + kBytesBesideCode;
  younger_.emplace(kernel->digest, kernel);
  if (younger_bytes_ > most_bytes_ / 2) {
    older_ = std::exchange(younger_, {});
    younger_bytes_ = 0;
  }
}

}  // namespace hlod::cache
