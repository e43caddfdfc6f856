#include "tests/cache/fault_injection.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <sstream>

namespace hlod::testing {
namespace {

struct Plan {
  std::string kind;
  int step = 0;
  std::string folder;
};

const Plan* plan = nullptr;  // Never freed, since libc is called until the very end.
std::atomic<int> steps_taken = 0;

[[gnu::constructor]] void plan_from_environment() {
  const char* words = std::getenv("INJECT_FAULT");
  if (!words) return;
  Plan read;
  std::istringstream stream(words);
  std::getline(stream >> read.kind >> read.step >> std::ws, read.folder);
  inject_fault(read.kind, read.step, read.folder);
}

template <class Result = int, class... Arguments>
Result call_libc(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, name))(arguments...);
}

bool is_in_folder(std::string_view path) { return plan && path.starts_with(plan->folder); }

bool is_in_folder(int file) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  return ::readlink(link.c_str(), path.data(), path.size() - 1) > 0 && is_in_folder(path.data());
}

enum Need { no_room, room };

/// Takes a step, and says whether it fails.
template <class LastWords = void (*)()>
bool fails(auto place, Need need, LastWords last_words = [] {}) {
  if (!plan || plan->step == 0 || !is_in_folder(place)) return false;
  const bool is_full = plan->kind == "full-disk";
  if (is_full && need == no_room) return false;
  const int step = ++steps_taken;
  if (step == plan->step) ::mknod((plan->folder + ".struck").c_str(), S_IFREG | 0600, 0);
  if (is_full ? step < plan->step : step != plan->step) return false;
  if (plan->kind == "kill") {
    last_words();
    std::raise(SIGKILL);
  }
  errno = is_full ? ENOSPC : EIO;
  return true;
}

}  // namespace

void inject_fault(const std::string& kind, int step, const std::string& folder) {
  plan = new Plan{kind, step, folder};
}

// The labels keep these apart from libc's own declarations, which may be inline wrappers.
#define INSTEAD_OF(name, Result, ...)               \
  Result instead_of_##name(__VA_ARGS__) asm(#name); \
  Result instead_of_##name(__VA_ARGS__)

INSTEAD_OF(open64, int, const char* path, int flags, mode_t mode) {
  const bool makes =
      (flags & O_TMPFILE) == O_TMPFILE || ((flags & O_CREAT) != 0 && ::access(path, F_OK) != 0);
  return makes && fails(path, room) ? -1 : call_libc("open64", path, flags, mode);
}

INSTEAD_OF(open, int, const char* path, int flags, mode_t mode) {
  return instead_of_open64(path, flags, mode);
}

INSTEAD_OF(write, ssize_t, int file, const void* bytes, size_t size) {
  const auto write = [&](size_t part) { return call_libc<ssize_t>("write", file, bytes, part); };
  return fails(file, room, [&] { write(size / 2); }) ? -1 : write(size);
}

INSTEAD_OF(pwrite64, ssize_t, int file, const void* bytes, size_t size, off_t offset) {
  const auto write = [&](size_t part) {
    return call_libc<ssize_t>("pwrite64", file, bytes, part, offset);
  };
  return fails(file, room, [&] { write(size / 2); }) ? -1 : write(size);
}

INSTEAD_OF(pread64, ssize_t, int file, void* bytes, size_t size, off_t offset) {
  if (plan && plan->kind == "io-error" && fails(file, no_room)) return -1;
  return call_libc<ssize_t>("pread64", file, bytes, size, offset);
}

INSTEAD_OF(ftruncate64, int, int file, off_t size) {
  return fails(file, no_room) ? -1 : call_libc("ftruncate64", file, size);
}

// The machine itself stays up, so these need not wait for the disk.
INSTEAD_OF(fsync, int, int file) { return fails(file, no_room) ? -1 : 0; }
INSTEAD_OF(fdatasync, int, int file) { return fails(file, no_room) ? -1 : 0; }

INSTEAD_OF(mkdir, int, const char* path, mode_t mode) {
  return ::access(path, F_OK) != 0 && fails(path, room) ? -1 : call_libc("mkdir", path, mode);
}

INSTEAD_OF(rename, int, const char* from, const char* to) {
  return fails(to, room) ? -1 : call_libc("rename", from, to);
}

INSTEAD_OF(linkat, int, int from_folder, const char* from, int folder, const char* to, int flags) {
  return fails(to, room) ? -1 : call_libc("linkat", from_folder, from, folder, to, flags);
}

INSTEAD_OF(unlink, int, const char* path) {
  return fails(path, no_room) ? -1 : call_libc("unlink", path);
}

INSTEAD_OF(remove, int, const char* path) {
  return fails(path, no_room) ? -1 : call_libc("remove", path);
}

INSTEAD_OF(statfs, int, const char* path, struct statfs* facts) {
  const int result = call_libc("statfs", path, facts);
  if (is_in_folder(path) && plan->kind == "nfs") facts->f_type = NFS_SUPER_MAGIC;
  if (is_in_folder(path) && plan->kind == "fuse") facts->f_type = FUSE_SUPER_MAGIC;
  return result;
}

}  // namespace hlod::testing
