#include "support/shared_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "support/error.h"

namespace hlod {

SharedBytes::SharedBytes(std::string bytes) {
  auto text = std::make_shared<const std::string>(std::move(bytes));
  view_ = *text;
  owner_ = std::move(text);
}

SharedBytes SharedBytes::sealed(std::string bytes) {
  Descriptor file(::memfd_create("hlod", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  for (std::string_view rest = bytes; file && !rest.empty();) {
    const ssize_t written = ::write(file.get(), rest.data(), rest.size());
    if (written <= 0) return bytes;
    rest.remove_prefix(written);
  }
  constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  if (bytes.empty() || ::fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) return bytes;
  std::string().swap(bytes);

  SharedBytes shared = mapping(file);
  shared.file_ = std::make_shared<const Descriptor>(std::move(file));
  return shared;
}

SharedBytes SharedBytes::without_file() const {
  SharedBytes copy = *this;
  copy.file_ = nullptr;
  return copy;
}

SharedBytes SharedBytes::mapping(const Descriptor& file) {
  struct stat facts{};
  ::fstat(file.get(), &facts);
  const auto size = static_cast<size_t>(facts.st_size);
  // Pages that are never written are shared even so. Before Linux 6.7, a sealed file refuses
  // MAP_SHARED.
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) {
    fail(Fault::environment, "cannot map a file of {} bytes: {}", size, describe_errno());
  }
  SharedBytes shared;
  shared.owner_ = std::shared_ptr<void>(start, [size](void* mapped) { ::munmap(mapped, size); });
  shared.view_ = {static_cast<const char*>(start), size};
  return shared;
}

}  // namespace hlod
