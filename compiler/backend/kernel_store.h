#pragma once

#include <span>
#include <string>
#include <vector>

namespace hlod::compiler {

/// Machine code that earlier compiles made, so that an edited module pays only for what changed.
/// A digest is 64 hex digits. It covers the kernel, the target, the effort and the compiler's
/// identity. A compile makes each call at most once, on the thread that started it.
class KernelStore {
 public:
  struct Entry {
    std::string digest;
    std::string code;  ///< Never empty.
  };

  virtual ~KernelStore() = default;

  /// The code of each digest, or an empty string. A store that is in trouble finds nothing.
  virtual std::vector<std::string> find(std::span<const std::string> digests) = 0;
  virtual void keep(std::vector<Entry> entries) = 0;
};

}  // namespace hlod::compiler
