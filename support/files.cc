#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "support/descriptor.h"
#include "support/error.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, const fs::path& path, Fault fault) {
  const std::string reason = describe_errno();
  fail(fault, "cannot {} {}: {}", verb, path.string(), reason);
}

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

/// close() can be the first call to report a full disk.
bool closes_well(Descriptor file) { return ::close(file.release()) == 0; }

/// Where the file system allows, the file gets its name only once it is whole, so that a process
/// which is killed meanwhile leaves nothing behind.
bool create_file(const fs::path& path, std::string_view bytes, const struct stat* replaced) {
  const fs::path folder = path.parent_path() / ".";
  Descriptor file(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  const std::string handle = fmt::format("/proc/self/fd/{}", file.get());
  const bool is_nameless = file && ::access(handle.c_str(), F_OK) == 0;
  if (!is_nameless) {
    file = Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  if (!file) return false;
  if (replaced) ::fchmod(file.get(), replaced->st_mode & 0777);
  return write_all(file, bytes) &&
         (!is_nameless ||
          ::linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) &&
         closes_well(std::move(file));
}

/// Follows a chain of symbolic links to its end, which need not exist.
fs::path past_links(fs::path path) {
  constexpr int kLongestChain = 40;
  std::error_code no_link;
  for (int hop = 0; hop < kLongestChain; ++hop) {
    const fs::path next = fs::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

std::string read_file(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts{};
  if (!file || ::fstat(file.get(), &facts) != 0) cannot("read", path, Fault::refused);

  // One spare byte lets the read that finds the end do so without growing the string.
  std::string bytes(std::max<size_t>(facts.st_size + 1, 4096), '\0');
  size_t filled = 0;
  while (const ssize_t got = ::read(file.get(), &bytes[filled], bytes.size() - filled)) {
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) cannot("read", path, errno == EISDIR ? Fault::refused : Fault::environment);
    filled += got;
    if (filled == bytes.size()) bytes.resize(2 * filled);
  }
  bytes.resize(filled);
  return bytes;
}

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file || !write_all(file, bytes) || !closes_well(std::move(file))) {
      cannot("write", path, Fault::environment);
    }
    return;
  }

  const fs::path target = past_links(path);
  std::random_device random;
  const fs::path temporary =
      target.parent_path() / fmt::format(".hlod-{:x}{:x}", random(), random());

  if (!create_file(temporary, bytes, exists ? &existing : nullptr) ||
      ::rename(temporary.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    ::unlink(temporary.c_str());
    errno = cause;
    cannot("write", path, Fault::environment);
  }
}

fs::path this_program() {
  std::error_code no_proc;
  return fs::read_symlink("/proc/self/exe", no_proc);
}

TemporaryDirectory::TemporaryDirectory()
    : path_(fs::absolute(fs::temp_directory_path()) / "hlod-XXXXXX") {
  if (!::mkdtemp(path_.data())) cannot("make a folder like", path_, Fault::environment);
}

TemporaryDirectory::~TemporaryDirectory() {
  // A program that is being killed may still create one more file.
  std::error_code error;
  for (int tries = 0; tries < 3; ++tries) fs::remove_all(path_, error);
}

}  // namespace hlod
