#include "support/process/spawn.h"

#include <fcntl.h>
#include <spawn.h>

#include <algorithm>
#include <csignal>
#include <string_view>

#include <sys/wait.h>
#include <cstring>
#include "support/descriptor.h"
#include "support/error.h"

namespace hlod {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& changes) {
  std::vector<std::string> merged = changes;
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view own = *entry;
    const std::string_view name = own.substr(0, own.find('=') + 1);
    const auto replaces = [&](const std::string& change) { return change.starts_with(name); };
    if (std::ranges::none_of(changes, replaces)) merged.emplace_back(own);
  }
  return merged;
}

}  // namespace

pid_t spawn(const Command& command) {
  // Each source first moves past all the targets, so that placing one cannot overwrite another.
  const int count = static_cast<int>(command.descriptors.size());
  const Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  std::vector<Descriptor> sources;
  for (const int fd : command.descriptors) {
    if (!sources.emplace_back(::fcntl(fd == kDevNull ? null.get() : fd, F_DUPFD_CLOEXEC, count))) {
      fail(Fault::environment, "cannot start {}: {}", command.program, describe_errno());
    }
  }
  const std::vector<std::string> environment =
      command.inherits_environment ? environment_with(command.environment) : command.environment;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd < count; ++fd) {
    posix_spawn_file_actions_adddup2(&actions, sources[fd].get(), fd);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
  posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());

  sigset_t all;
  sigset_t none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &none);
  constexpr short kSignals = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
  posix_spawnattr_setflags(&attributes,
                           command.own_session ? kSignals | POSIX_SPAWN_SETSID : kSignals);

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, command.program.c_str(), &actions, &attributes,
                  pointers_to(command.arguments).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(Fault::environment, "cannot start {}: {}", command.program, describe_errno(error));
  }
  return pid;
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::string describe_exit(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const char* name = ::sigabbrev_np(WTERMSIG(status));
  return fmt::format("was killed by signal {} (SIG{})", WTERMSIG(status), name ? name : "RT");
}

}  // namespace hlod
