// How a back end reaches the cache of single kernels.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace hlod::compiler {

/// Holds machine code from earlier compiles, so that an edited module pays only for the kernels
/// that changed. A digest is 64 hex digits, and covers the kernel, the target, the effort and the
/// compiler's identity. A compile makes its calls on the thread that started it.
class KernelStore {
 public:
  struct Entry {
    std::string digest;
    std::string code;  ///< Never empty.
  };

  virtual ~KernelStore() = default;

  /// Returns the code for each digest, or an empty string. A store that fails finds nothing.
  virtual std::vector<std::string> find(std::span<const std::string> digests) = 0;
  virtual void keep(std::vector<Entry> entries) = 0;
};

}  // namespace hlod::compiler
