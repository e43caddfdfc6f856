// Stores objects in a shared folder, in subfolders named after their first two characters. Other
// users can write there too, so no symbolic link inside the folder is followed.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <filesystem>
#include <random>

#include "cache/remote/backends/backend.h"
#include "cache/remote/object.h"
#include "support/descriptor.h"
#include "support/process/spawn.h"

namespace hlod::cache::remote {
namespace {

constexpr size_t kChunk = 256 << 10;
constexpr int kOpenFolder = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

[[noreturn]] void cannot(std::string_view action) {
  const int cause = errno;
  const bool lasting = cause == EACCES || cause == EPERM || cause == EROFS || cause == ENOENT ||
                       cause == ENOTDIR || cause == EISDIR || cause == ELOOP;
  throw RemoteError(lasting ? RemoteError::permanent : RemoteError::transient, "cannot {}: {}",
                    action, describe_errno(cause));
}

/// Whether the top folder was set up for its group: it is set-group-ID, as with mode 2775, or the
/// group may write to it and others may not.
bool is_for_a_group(mode_t top) {
  return (top & S_ISGID) != 0 || (top & (S_IWGRP | S_IWOTH)) == S_IWGRP;
}

/// Returns the top folder's mode, without any access for those whom the umask does not let read.
mode_t subfolder_mode(mode_t top, mode_t umask) {
  mode_t mode = top & (S_ISVTX | 0777);
  if ((umask & S_IRGRP) != 0 && !is_for_a_group(top)) mode &= ~S_IRWXG;
  if ((umask & S_IROTH) != 0) mode &= ~S_IRWXO;
  return mode;
}

/// The folder must get its whole mode from mkdir. A chmod would have to set the set-group-ID bit
/// that it inherits, which systemd's RestrictSUIDSGID forbids, and other writers would meanwhile
/// find it closed. All threads share one umask, so a child process lifts its own and calls mkdir.
void make_subfolder(const Descriptor& root, const char* name, mode_t top) {
  const pid_t child = ::vfork();
  if (child == 0) {
    ::_exit(::mkdirat(root.get(), name, subfolder_mode(top, ::umask(0))) == 0 ? 0 : errno);
  }
  if (child > 0) errno = WEXITSTATUS(wait_for_exit(child));
  if (errno != 0 && errno != EEXIST) cannot("make a folder");
}

Descriptor open_subfolder(const Descriptor& root, const std::string& name, mode_t top) {
  if (::faccessat(root.get(), name.c_str(), F_OK, 0) != 0) make_subfolder(root, name.c_str(), top);
  Descriptor folder(::openat(root.get(), name.c_str(), kOpenFolder | O_NOFOLLOW));
  if (!folder) cannot("open a folder");
  return folder;
}

/// The file is readable by those whom both the top folder and the umask allow. If the folder is set
/// up for a group, that group may read it too.
Descriptor create_entry(const Descriptor& folder, const std::string& name, mode_t top) {
  Descriptor file(::openat(folder.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           S_IRUSR | S_IWUSR | (top & (S_IRGRP | S_IROTH))));
  if (!file) cannot("write an entry");
  if (struct stat facts{}; is_for_a_group(top) && ::fstat(file.get(), &facts) == 0) {
    ::fchmod(file.get(), (facts.st_mode & 0777) | (top & S_IRGRP));
  }
  return file;
}

void write_and_close(Descriptor file, std::string_view bytes, Progress& progress) {
  for (size_t done = 0; done < bytes.size(); progress.moved(done)) {
    const ssize_t written =
        ::write(file.get(), &bytes[done], std::min(kChunk, bytes.size() - done));
    if (written < 0 && errno != EINTR) cannot("write an entry");
    if (written > 0) done += written;
  }
  if (::close(file.release()) != 0) cannot("write an entry");
}

std::string read_up_to(const Descriptor& file, size_t size, Progress& progress) {
  std::string bytes;
  bytes.reserve(size);
  while (bytes.size() < size) {
    const size_t done = bytes.size();
    bytes.resize(std::min(done + kChunk, size));
    const ssize_t got = ::read(file.get(), &bytes[done], bytes.size() - done);
    if (got < 0 && errno != EINTR) cannot("read an entry");
    bytes.resize(done + std::max<ssize_t>(got, 0));
    if (got == 0) break;
    progress.moved(bytes.size());
  }
  return bytes;
}

class FolderBackend : public Backend {
 public:
  using Backend::Backend;

  std::optional<std::string> get(const std::string& name, Progress& progress) override {
    const Descriptor root = open_root();
    const Descriptor folder(
        ::openat(root.get(), name.substr(0, 2).c_str(), kOpenFolder | O_NOFOLLOW));
    struct stat facts{};
    if (!folder || ::fstatat(folder.get(), name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno == ENOENT) return std::nullopt;
      cannot("look for an entry");
    }
    if (!S_ISREG(facts.st_mode))
      throw RemoteError(RemoteError::bad_entry, "it is not a regular file");

    const Descriptor file(::openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!file && errno == ENOENT) return std::nullopt;
    if (!file || ::fstat(file.get(), &facts) != 0) cannot("open an entry");
    check_object_size(facts.st_size);
    return read_up_to(file, facts.st_size, progress);
  }

  /// This does not call fsync. If a power cut damages the entry, readers reject it by its checksum.
  void put(const std::string& name, std::string_view object, Progress& progress) override {
    if (::mkdir(settings.path.c_str(), 0775) != 0 && errno != EEXIST) cannot("make a folder");
    const Descriptor root(::open(settings.path.c_str(), kOpenFolder));
    struct stat top{};
    if (!root || ::fstat(root.get(), &top) != 0) cannot("open the folder");
    const Descriptor folder = open_subfolder(root, name.substr(0, 2), top.st_mode);

    std::random_device random;
    const std::string temporary = fmt::format(".draft-{:x}{:x}", random(), random());
    Descriptor file = create_entry(folder, temporary, top.st_mode);
    try {
      write_and_close(std::move(file), object, progress);
      if (::renameat(folder.get(), temporary.c_str(), folder.get(), name.c_str()) != 0) {
        cannot("put an entry in place");
      }
    } catch (...) {
      ::unlinkat(folder.get(), temporary.c_str(), 0);
      throw;
    }
  }

 private:
  Descriptor open_root() const {
    Descriptor root(::open(settings.path.c_str(), kOpenFolder));
    if (root) return root;
    if (errno != ENOENT) cannot("open the folder");
    const auto parent = std::filesystem::path(settings.path).parent_path();
    if (settings.read_only || ::access(parent.c_str(), W_OK) != 0) {
      throw RemoteError(RemoteError::permanent, "the folder does not exist");
    }
    throw RemoteError(RemoteError::not_created,
                      "the folder does not exist; the first upload will make it");
  }
};

}  // namespace

SharedBackend folder_backend(Settings settings) {
  return std::make_shared<FolderBackend>(std::move(settings));
}

}  // namespace hlod::cache::remote
