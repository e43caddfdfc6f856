#include "daemon/detach.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>

#include "cache/store/directory.h"
#include "support/error.h"

namespace hlod::daemon {
namespace {

namespace fs = std::filesystem;

constexpr off_t kLargestKeptLog = 4 << 20;

/// A report is one line, which is empty for success. A daemon that crashes sends none.
[[noreturn]] void relay_report(const Descriptor& from_child) {
  std::array<char, 4096> line{};
  const ssize_t size = ::read(from_child.get(), line.data(), line.size() - 1);
  if (size == 1) ::_exit(0);
  std::fputs(line.data(), stderr);
  ::_exit(static_cast<int>(Fault::environment));
}

Descriptor open_log(const fs::path& cache_dir) try {
  cache::make_directory(cache_dir);
  const fs::path file = cache_dir / "hlod.log";
  if (fs::exists(file) && fs::file_size(file) > kLargestKeptLog) {
    fs::rename(file, cache_dir / "hlod.log.old");
  }
  return Descriptor(::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0600));
} catch (const std::exception&) {
  return {};
}

}  // namespace

Daemonizer::Daemonizer() {
  std::array<int, 2> ends = {-1, -1};
  ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  const Descriptor from_child(ends[0]);
  to_parent_ = Descriptor(ends[1]);
  const pid_t child = from_child ? ::fork() : -1;
  if (child < 0) fail(Fault::environment, "cannot go into the background: {}", describe_errno());
  if (child > 0) {
    to_parent_ = {};
    relay_report(from_child);
  }
}

void Daemonizer::report(std::string_view failure) {
  const std::string line = fmt::format("{}\n", failure);
  if (to_parent_) ::send(to_parent_.get(), line.data(), line.size(), MSG_NOSIGNAL);
  to_parent_ = {};
}

void redirect_log_into(const fs::path& cache_dir) {
  Descriptor log = open_log(cache_dir);
  if (!log) log = Descriptor(::open("/dev/null", O_WRONLY));
  ::dup2(log.get(), STDERR_FILENO);
}

void rotate_log_if_large(const fs::path& cache_dir) {
  if (::lseek(STDERR_FILENO, 0, SEEK_END) > kLargestKeptLog) redirect_log_into(cache_dir);
}

}  // namespace hlod::daemon
