#include "client/neuron/files.h"

#include "proto/protocol.h"
#include "support/files.h"

namespace hlod::neuron {
namespace {

namespace fs = std::filesystem;

void check_files(const NeuronCommand& command) {
  if (command.inputs.empty()) fail(Fault::usage, "no module is given");
  if (command.inputs.size() > 1) {
    fail(Fault::usage, "one module is compiled at a time, but both {} and {} are given",
         command.inputs[0], command.inputs[1]);
  }
  std::error_code absent;
  for (const std::string& written : {command.output, command.logfile}) {
    if (fs::equivalent(written, command.inputs[0], absent)) {
      fail(Fault::usage, "{} would overwrite the module", written);
    }
  }
  if (fs::path(command.output).lexically_normal() == fs::path(command.logfile).lexically_normal() &&
      !fs::is_other(command.output, absent)) {
    fail(Fault::usage, "{} is both the output and the log", command.output);
  }
}

std::string read_module(const fs::path& path) {
  std::error_code no_size;
  if (const uintmax_t size = fs::file_size(path, no_size); !no_size)
    protocol::check_module_size(size);
  return read_file(path);
}

std::string log_of(const NeuronCommand& command, const v1::CompileResponse& response) {
  std::string log = response.log();
  if (!log.empty() && !log.ends_with('\n')) log += '\n';
  if (const std::string ignored = describe_ignored_flags(response); !ignored.empty()) {
    log += fmt::format("hlod: warning: {}\n", ignored);
  }
  return log + fmt::format("hlod: wrote {} (target {}, level {}, cache {}, key {})\n",
                           command.output, response.target(), response.level(), response.cache(),
                           response.key());
}

}  // namespace

v1::CompileResponse run_command(
    const NeuronCommand& command,
    const std::function<v1::CompileResponse(std::string module)>& compile) {
  check_files(command);
  const auto write_log = [&](std::string_view text) {
    if (!command.logfile.empty()) write_file_atomically(command.logfile, text);
  };
  write_log("");  // A bad path for the log should fail before the compile.
  v1::CompileResponse response;
  try {
    response = compile(read_module(command.inputs[0]));
    write_file_atomically(command.output, response.executable());
  } catch (const Error& error) {
    write_log(fmt::format("hlod: {}\n", error.what()));
    throw;
  }
  write_log(log_of(command, response));
  return response;
}

std::string describe_ignored_flags(const v1::CompileResponse& response) {
  std::string names;
  for (const std::string& flag : response.ignored_flags()) {
    const std::string name = " " + flag.substr(0, flag.find('='));
    if ((names + " ").find(name + " ") == std::string::npos) names += name;
  }
  if (names.empty()) return "";
  return fmt::format("these flags have no effect on target {}:{}", response.target(), names);
}

}  // namespace hlod::neuron
