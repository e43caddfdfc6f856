#include "cache/store/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <chrono>
#include <thread>

#include "support/environment.h"
#include "support/error.h"
#include "support/file_system.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

bool is_local_and_usable(const fs::path& directory) {
  const FileSystem system = file_system_of(directory);
  return !system.is_network &&
         (system.nearest == directory || ::access(system.nearest.c_str(), W_OK) == 0);
}

/// Checks the owner, because another user could have created this directory first and filled it
/// with code.
fs::path claim_in_var_tmp() {
  fs::path directory = fmt::format("/var/tmp/hlod-{}", ::geteuid());
  ::mkdir(directory.c_str(), 0700);
  struct stat facts{};
  if (::lstat(directory.c_str(), &facts) != 0 || !S_ISDIR(facts.st_mode) ||
      facts.st_uid != ::geteuid() || (facts.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail(Fault::environment,
         "{} is not a directory that only this user can write to: set HLOD_CACHE_DIR",
         directory.string());
  }
  return directory;
}

}  // namespace

fs::path default_directory() {
  fs::path base = environment_variable("XDG_CACHE_HOME");
  if (!base.is_absolute()) base = fs::path(environment_variable("HOME")) / ".cache";
  const fs::path directory = base / "hlod";
  return directory.is_absolute() && is_local_and_usable(directory) ? directory : claim_in_var_tmp();
}

void make_directory(const fs::path& directory) {
  std::error_code reported_below;
  fs::create_directories((directory / "").parent_path().parent_path(), reported_below);
  if (::mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) {
    fail(Fault::environment, "cannot create {}: {}", directory.string(), describe_errno());
  }
}

std::string check_file_system(const fs::path& directory) {
  const FileSystem system = file_system_of(fs::absolute(directory));
  if (!system.is_network) return {};
  struct statfs facts{};
  ::statfs(system.nearest.c_str(), &facts);
  const bool may_be_local = facts.f_type == FUSE_SUPER_MAGIC || facts.f_type == V9FS_MAGIC;
  std::string message = fmt::format(
      "{0} {1} on a network file system, where locks can hang: keep HLOD_CACHE_DIR on a local "
      "disk, and use this folder as a remote, with HLOD_REMOTE_CACHE=file://{0}",
      fs::absolute(directory).string(), may_be_local ? "may be" : "is");
  if (!may_be_local) throw Error(Fault::environment, message);
  return message;
}

Descriptor lock_directory(const fs::path& directory) {
  Descriptor lock(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!lock || ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) {
      fail(Fault::environment, "cannot lock {}: {}", directory.string(), describe_errno());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return lock;
}

fs::path index_file(const fs::path& directory) { return directory / "index.db"; }

fs::path salvage_file(const fs::path& directory) { return directory / "index.db.salvage"; }

fs::path damaged_file(const fs::path& directory) { return directory / "index.db.damaged"; }

fs::path replacement_file(const fs::path& directory) { return directory / "index.db.draft"; }

fs::path crash_folder(const fs::path& directory) { return directory / "crashes"; }

fs::path log_of(const fs::path& index) { return index.string() + "-wal"; }

fs::path shared_memory_of(const fs::path& index) { return index.string() + "-shm"; }

void remove_damaged_index(const fs::path& directory) {
  std::error_code absent;
  fs::remove(damaged_file(directory), absent);
  fs::remove(log_of(damaged_file(directory)), absent);
}

int64_t size_of(const fs::path& file) {
  struct stat facts{};
  return ::stat(file.c_str(), &facts) == 0 ? facts.st_size : 0;
}

}  // namespace hlod::cache
