// The system's OpenBLAS, which is loaded when it is first needed, and has threads of its own.
#pragma once

#include <string>

namespace hlod::lapack {

/// Returns LAPACK's routine of this name, such as "dgesdd".
void* find_function(const std::string& name);

/// Keeps OpenBLAS, if it has been loaded, to this many threads. Its setting is the whole process's,
/// so the lowest of the limits that overlap in time holds until the last of them ends.
class ThreadLimit {
 public:
  /// Zero sets no limit.
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  bool is_counted_;
};

}  // namespace hlod::lapack
