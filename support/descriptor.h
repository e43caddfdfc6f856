// Ownership of file descriptors, and the text of system errors.
#pragma once

#include <unistd.h>

#include <string>
#include <system_error>
#include <utility>

namespace hlod {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

/// Like `strerror`, but safe on any thread.
inline std::string describe_errno(int code = errno) {
  return std::generic_category().message(code);
}

}  // namespace hlod
