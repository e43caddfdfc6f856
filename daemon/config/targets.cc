#include "daemon/config/targets.h"

#include <algorithm>

#include "proto/channel.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process/capture.h"
#include "support/process/program.h"

namespace hlod::daemon {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kVersionTimeLimit{30};
constexpr std::chrono::seconds kLongestTrust{60};
constexpr int kTrustPerCost = 20;

/// Returns a string that changes whenever a file that `command` names changes.
std::string describe_files(std::vector<std::string> command) {
  if (!command.empty()) command[0] = find_on_path(command[0]);
  std::string description;
  for (const std::string& word : command) {
    if (word.starts_with('/')) description += file_stamp(word);
  }
  return description;
}

std::string ask_version(const ExternalTarget& target) {
  const std::vector<std::string>& command = target.version_command;
  const TemporaryDirectory folder;
  const Captured run = capture({.program = find_on_path(command.at(0)),
                                .arguments = command,
                                .environment = environment_of(target, folder.path()),
                                .directory = folder.path(),
                                .inherits_environment = false},
                               kVersionTimeLimit);
  if (run.status == 0 && !run.log.empty()) return run.log;
  fail(Fault::environment, "the version command of target {} {}{}", target.name,
       run.timed_out ? fmt::format("did not end in {} s", kVersionTimeLimit.count())
                     : describe_exit(run.status),
       run.log_tail());
}

/// "--auto-cast=none" is named "auto-cast".
std::string_view name_of(std::string_view flag) {
  flag.remove_prefix(std::min(flag.find_first_not_of('-'), flag.size()));
  return flag.substr(0, flag.find('='));
}

}  // namespace

Targets::Targets(std::vector<ExternalTarget> targets) : targets_(std::move(targets)) {
  for (const ExternalTarget& target : targets_) answers_.try_emplace(target.name);
}

const ExternalTarget* Targets::find(std::string_view name) const {
  const auto found = std::ranges::find(targets_, name, &ExternalTarget::name);
  return found == targets_.end() ? nullptr : &*found;
}

std::vector<std::string> Targets::names() const {
  std::vector<std::string> names(targets_.size());
  std::ranges::transform(targets_, names.begin(), &ExternalTarget::name);
  return names;
}

std::string Targets::version(const ExternalTarget& target) {
  const auto arrival = Clock::now();
  Answer& answer = answers_.at(target.name);
  const std::lock_guard lock(answer.mutex);
  std::string files = describe_files(target.command) + describe_files(target.version_command);
  if (files != answer.files || arrival > answer.good_until) {
    const auto start = Clock::now();
    answer.files = std::move(files);
    try {
      answer.version = ask_version(target);
      answer.failure = nullptr;
      const auto end = Clock::now();
      answer.good_until =
          end + std::min<Clock::duration>(kTrustPerCost * (end - start), kLongestTrust);
    } catch (const Error&) {
      // The failure is shared only with the callers that are already waiting, so that they do not
      // each run the command in turn.
      answer.failure = std::current_exception();
      answer.good_until = Clock::now();
    }
  }
  if (answer.failure) std::rethrow_exception(answer.failure);
  return answer.version;
}

std::vector<std::string> environment_of(const ExternalTarget& target, const std::string& folder) {
  std::vector<std::string> environment = target.variables;
  for (const std::string& fixed : std::vector<std::string>{
           std::string(kStandardPath), "HOME=" + folder, "TMPDIR=" + folder, "PWD=" + folder,
           "LANG=C.UTF-8", "TZ=UTC", "HLOD_INSIDE_TARGET=1"}) {
    const std::string name = fixed.substr(0, fixed.find('=') + 1);
    const auto replaces = [&](const std::string& own) { return own.starts_with(name); };
    if (std::ranges::none_of(target.variables, replaces)) environment.push_back(fixed);
  }
  return environment;
}

SplitFlags split_flags(const ExternalTarget& target, std::span<const std::string> flags) {
  SplitFlags split;
  for (const std::string& flag : flags) {
    if (!flag.starts_with('-') || flag.find('\0') != std::string::npos) {
      fail(Fault::usage, "\"{}\" is no flag: write --name or --name=value", flag.c_str());
    }
    const auto& names = target.allowed_flags;
    const bool allowed = std::ranges::find(names, name_of(flag), name_of) != names.end();
    (allowed ? split.allowed : split.ignored).push_back(flag);
  }
  return split;
}

}  // namespace hlod::daemon
