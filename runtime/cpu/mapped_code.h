// Makes an executable's code section callable.
#pragma once

#include <cstddef>
#include <string_view>

namespace hlod {

/// Position-independent machine code in executable memory, which is never writable at the same
/// time.
class MappedCode {
 public:
  explicit MappedCode(std::string_view code);
  MappedCode(const MappedCode&) = delete;
  MappedCode& operator=(const MappedCode&) = delete;
  ~MappedCode();

  const void* start() const { return start_; }

 private:
  void* start_ = nullptr;
  size_t bytes_;
};

}  // namespace hlod
