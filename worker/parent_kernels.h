// Lets the compiler use the kernel cache from inside a confined worker.
#pragma once

#include "compiler/backend/kernel_store.h"
#include "proto/channel.h"

namespace hlod::worker {

/// Asks the daemon to find and store kernels, in the middle of a job.
class ParentKernels final : public compiler::KernelStore {
 public:
  explicit ParentKernels(Channel& parent) : parent_(parent) {}

  std::vector<std::string> find(std::span<const std::string> digests) override;
  /// Does not wait for an answer. The daemon reads this frame before the job's result, so the next
  /// job finds the kernels.
  void keep(std::vector<Entry> entries) override;

 private:
  Channel& parent_;
};

}  // namespace hlod::worker
