// A kernel store in memory.
#pragma once

#include <unordered_map>

#include "compiler/backend/kernel_store.h"

namespace hlod::testing {

/// Keeps machine code from one module for the next, as the daemon's cache does. That saves time,
/// and shows up any two kernels that wrongly share a digest.
class KeptKernels final : public compiler::KernelStore {
 public:
  std::vector<std::string> find(std::span<const std::string> digests) override {
    std::vector<std::string> found;
    for (const std::string& digest : digests) found.push_back(code_[digest]);
    return found;
  }
  void keep(std::vector<Entry> entries) override {
    stored_ += entries.size();
    for (Entry& entry : entries) code_[entry.digest] = std::move(entry.code);
  }

  size_t stored() const { return stored_; }

 private:
  size_t stored_ = 0;
  std::unordered_map<std::string, std::string> code_;
};

}  // namespace hlod::testing
