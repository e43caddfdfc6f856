#include "runtime/cpu/mapped_code.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "support/error.h"

namespace hlod {

MappedCode::MappedCode(std::string_view code) : bytes_(code.size()) {
  if (code.empty()) return;
  start_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                -1, 0);
  if (start_ == MAP_FAILED) {
    fail(Fault::environment, "cannot map {} bytes for code: {}", bytes_, std::strerror(errno));
  }
  std::memcpy(start_, code.data(), bytes_);
  if (mprotect(start_, bytes_, PROT_READ | PROT_EXEC) != 0) {
    const int reason = errno;
    munmap(start_, bytes_);
    fail(Fault::environment, "cannot make code executable: {}; level eager needs no such memory",
         std::strerror(reason));
  }
}

MappedCode::~MappedCode() {
  if (start_) munmap(start_, bytes_);
}

}  // namespace hlod
