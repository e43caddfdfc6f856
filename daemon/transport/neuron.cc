#include "daemon/transport/neuron.h"

#include <mutex>
#include <set>

#include "client/neuron/files.h"
#include "daemon/log.h"
#include "proto/protocol.h"
#include "support/process/shell_words.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestArguments = 1 << 20;
constexpr size_t kMostWarnings = 100;

fs::path working_directory(const HttpRequest& request) {
  fs::path directory;
  for (const auto& [name, value] : request.query) {
    if (name == "working_directory") directory = value;
  }
  if (directory.native().find('\0') != std::string::npos) {
    fail(Fault::usage, "working_directory cannot hold a NUL byte");
  }
  return directory;
}

void check_path(const fs::path& path) {
  if (path.empty()) return;
  if (!path.is_absolute()) {
    fail(Fault::usage, "{} is relative: give an absolute working_directory in the query",
         path.string());
  }
  // A pipe could block this thread forever, and /dev/stdout would be the daemon's own.
  std::error_code absent;
  if (path != "/dev/null" &&
      (fs::is_other(path, absent) || path.native().starts_with("/dev/std"))) {
    fail(Fault::usage, "{} is not a regular file", path.string());
  }
}

neuron::NeuronCommand command_of(const HttpRequest& request) {
  if (request.body.size() > kLongestArguments) {
    fail(Fault::usage, "the arguments are longer than the limit of {} bytes", kLongestArguments);
  }
  std::vector<std::string> words = split_shell_words(without_byte_order_mark(request.body));
  if (!words.empty() && fs::path(words[0]).filename() == "neuronx-cc") words.erase(words.begin());
  neuron::NeuronCommand command = neuron::parse_neuron_command(words, working_directory(request));
  for (const std::string& input : command.inputs) check_path(input);
  check_path(command.output);
  check_path(command.logfile);
  return command;
}

v1::CompileRequest request_for(const neuron::NeuronCommand& command, std::string module) {
  v1::CompileRequest request;
  request.set_module(std::move(module));
  request.set_level(to_string(command.level));
  request.set_target(as_utf8(to_string(command.target)));
  request.set_label(as_utf8(command.inputs[0]));
  for (const std::string& flag : command.flags) request.add_flags(as_utf8(flag));
  return request;
}

/// Logs each warning only once, since a program that runs op by op sends the same flags for every
/// op.
void warn_once(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::lock_guard lock(mutex);
  if (!warning.empty() && given.size() < kMostWarnings && given.insert(warning).second) {
    log(Severity::warning, "POST /compile: {:.1000}", warning);
  }
}

}  // namespace

HttpResponse compile_as_neuron(Service& service, HttpRequest& request) {
  if (request.context.peer.uid != ::geteuid()) {
    throw protocol::Forbidden(
        "POST /compile names files, so it is for the daemon's own user: use hloc or /v1/Compile");
  }
  try {
    const neuron::NeuronCommand command = command_of(request);
    const auto compile = [&](std::string module) {
      const Answer answer =
          service.compile(request_for(command, std::move(module)), request.context);
      v1::CompileResponse response = describe(answer);
      response.set_executable(std::string(answer.artifact->hlox));
      return response;
    };
    warn_once(neuron::describe_ignored_flags(neuron::run_command(command, compile)));
    return {};
  } catch (const protocol::Unavailable&) {
    throw;
  } catch (const std::exception& error) {
    return {.status = 400, .body = as_utf8(error.what()) + "\n"};
  }
}

}  // namespace hlod::daemon
