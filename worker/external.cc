#include "worker/external.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

#include "proto/channel.h"
#include "proto/options.h"
#include "proto/protocol.h"
#include "support/files.h"
#include "support/process/capture.h"
#include "support/process/program.h"

namespace hlod::worker {
namespace {

namespace fs = std::filesystem;

struct Placeholder {
  std::string_view name;
  std::string_view value;
};

/// Replaces the placeholders in one pass, so that a value is never mistaken for another
/// placeholder.
std::string fill_in(std::string_view word, std::span<const Placeholder> placeholders) {
  std::string filled;
  while (!word.empty()) {
    const auto found = std::ranges::find_if(
        placeholders, [&](const Placeholder& each) { return word.starts_with(each.name); });
    filled += found == placeholders.end() ? word.substr(0, 1) : found->value;
    word.remove_prefix(found == placeholders.end() ? 1 : found->name.size());
  }
  return filled;
}

std::vector<pid_t> children() {
  std::vector<pid_t> found;
  std::error_code no_proc;
  for (const fs::path& process : fs::directory_iterator("/proc", no_proc)) {
    std::ifstream status(process / "status");
    std::string line;
    while (std::getline(status, line) && !line.starts_with("PPid:")) {
    }
    if (line == fmt::format("PPid:\t{}", ::getpid()))
      found.push_back(std::stoi(process.filename()));
  }
  return found;
}

/// Kills what the compiler left running. This process is a subreaper, so each orphan becomes its
/// child in turn.
void kill_descendants() {
  for (pid_t reaped = 0; (reaped = ::waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (reaped > 0) continue;
    const auto killed = std::ranges::count_if(children(), [](pid_t pid) {
      return ::kill(pid, SIGKILL) == 0 && ::waitpid(pid, nullptr, 0) == pid;
    });
    if (killed == 0) return;  // The rest belong to another user.
  }
}

Captured run_compiler(std::vector<std::string> arguments, const ExternalJob& job) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  Captured run = capture({.program = find_on_path(arguments.at(0)),
                          .arguments = std::move(arguments),
                          .environment = {job.environment().begin(), job.environment().end()},
                          .directory = job.folder(),
                          .own_session = false,
                          .inherits_environment = false});
  kill_descendants();
  return run;
}

}  // namespace

ExternalResult run_external(const ExternalJob& job, std::string_view module) {
  const auto& command = job.command();
  const Level level = parse_level(job.level());
  const fs::path scratch = job.folder();
  const std::string input = scratch / "model.hlo";
  const std::string output = scratch / "model.neff";
  write_file_atomically(input, module);

  const std::array<Placeholder, 3> placeholders = {
      {{"{input}", input},
       {"{output}", output},
       {"{level}", level == Level::eager ? "0" : name(level)}}};
  std::vector<std::string> arguments;
  for (const std::string& word : command) {
    if (word == "{flags}") {
      arguments.insert(arguments.end(), job.flags().begin(), job.flags().end());
    } else {
      arguments.push_back(fill_in(word, placeholders));
    }
  }

  Captured run = run_compiler(std::move(arguments), job);
  if (run.status != 0) {
    // A compiler that exits with an error has most likely refused its input. Statuses from 126 up
    // are how a wrapper script reports a missing program or a signal.
    const bool gave_up = WIFEXITED(run.status) && WEXITSTATUS(run.status) < 126;
    fail(gave_up ? Fault::refused : Fault::environment, "{} {}{}", command[0],
         describe_exit(run.status), run.log_tail());
  }
  std::error_code no_file;
  const uintmax_t size = fs::file_size(output, no_file);
  if (no_file || size == 0) {
    fail(Fault::environment, "{} reported success but wrote no {{output}}{}", command[0],
         run.log_tail());
  }
  if (size > protocol::kLargestExecutable) {
    refuse("{} wrote {} bytes, and the limit is {} MiB", command[0], size,
           protocol::kLargestExecutable >> 20);
  }
  return {.output = read_file(output), .log = std::move(run.log)};
}

}  // namespace hlod::worker
