#include "client/hloc/neuron.h"

#include <algorithm>
#include <cmath>

#include "client/hloc/compile.h"
#include "client/hloc/outputs.h"
#include "client/hloc/report.h"
#include "client/neuron/files.h"
#include "client/tiered/load.h"
#include "support/environment.h"
#include "support/numbers.h"

namespace hlod::hloc {
namespace {

constexpr std::string_view kUsage = R"(Compiles a module through hlod, with neuronx-cc's arguments.
Usage: neuronx-cc [compile] MODULE [OPTIONS]
       hloc [compile] --framework=XLA MODULE [OPTIONS]

  --target TARGET         cpu (the default), or a target in the daemon's config
  --output FILE           file.neff by default
  -O, --optlevel LEVEL    0 (eager) to 3; 2 by default
  --logfile FILE          Save the compiler's log, or the error
  --json, --no-cache, --strict, --deadline SECONDS
                          As in hloc compile

Other flags go to the target's compiler, if the config allows them.
)";

double parse_deadline(std::string_view text) {
  const double seconds = parse_number<double>(text).value_or(0);
  if (!std::isfinite(seconds) || seconds <= 0) {
    fail(Fault::usage, "--deadline takes a positive number, not '{}'", text);
  }
  return seconds;
}

/// Translates the command into the equivalent flags of `hloc compile`.
Flags flags_for(const neuron::NeuronCommand& command) {
  Flags flags;
  if (!command.inputs.empty()) flags.file = command.inputs[0];
  flags.outputs = {command.output};
  flags.options =
      client::for_this_process({.level = command.level, .target = command.target, .replicas = 0});
  for (const std::string& flag : command.flags) {
    constexpr std::string_view kDeadline = "--deadline=";
    if (flag == "--json") {
      flags.json = true;
    } else if (flag == "--strict") {
      flags.strict = true;
    } else if (flag == "--no-cache") {
      flags.options.use_cache = false;
    } else if (flag.starts_with(kDeadline)) {
      flags.options.deadline_seconds = parse_deadline(flag.substr(kDeadline.size()));
    } else {
      flags.options.flags.push_back(flag);
    }
  }
  return flags;
}

/// If hloc is linked as neuronx-cc on PATH, an external target's command may turn out to be hloc.
/// Its request would then wait forever for the very job that is running it.
void refuse_to_recurse(const Target& target) {
  if (!is_other(target) || environment_variable("HLOD_INSIDE_TARGET").empty()) return;
  fail(Fault::usage,
       "the command of target {} is hloc: give the real compiler's path in the config",
       to_string(target));
}

}  // namespace

bool is_neuron_command(std::span<const std::string> arguments) {
  const auto is_framework = [](const std::string& word) {
    return word == "--framework" || word.starts_with("--framework=");
  };
  if (arguments.empty()) return false;
  if (arguments[0] == "neuronx-cc" || arguments[0].ends_with("/neuronx-cc")) return true;
  const std::string_view first = arguments.size() > 1 ? arguments[1] : std::string_view();
  return first.starts_with("--target") || first.starts_with("--output") ||
         first.starts_with("-O") || std::ranges::any_of(arguments, is_framework);
}

void compile_as_neuron(std::span<const std::string> arguments) {
  const auto has = [&](std::string_view flag) { return std::ranges::count(arguments, flag) > 0; };
  if (has("--help") || has("-h")) return fmt::print("{}", kUsage);
  if (has("--version")) return fmt::print("hloc {}\n", client::version());

  const neuron::NeuronCommand command = neuron::parse_neuron_command(arguments.subspan(1));
  refuse_to_recurse(command.target);
  const Flags flags = flags_for(command);
  check_outputs(flags.outputs, flags.file);
  const v1::CompileResponse response = neuron::run_command(command, [&](const std::string& module) {
    auto [details, executable] =
        with_path_in_errors(flags.file, [&] { return compile_with_progress(flags, module); });
    details.set_executable(std::string(executable));
    return details;
  });

  keep_reports_out_of(flags.outputs);
  if (const std::string ignored = neuron::describe_ignored_flags(response); !ignored.empty()) {
    warn(ignored);
  }
  if (flags.json) print_compile_json(response);
}

}  // namespace hlod::hloc
