#pragma once

#include "compiler/backend/kernel_store.h"
#include "proto/channel.h"

namespace hlod::worker {

/// The daemon's kernels, as a worker reaches them in the middle of a job.
class ParentKernels final : public compiler::KernelStore {
 public:
  explicit ParentKernels(Channel& parent) : parent_(parent) {}

  std::vector<std::string> find(std::span<const std::string> digests) override;
  /// Awaits no answer. The daemon reads this before the job's result, so the next job finds them.
  void keep(std::vector<Entry> entries) override;

 private:
  Channel& parent_;
};

}  // namespace hlod::worker
