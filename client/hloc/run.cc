#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/hloc/arrays/npz.h"
#include "client/hloc/arrays/print.h"
#include "client/hloc/compile.h"
#include "client/hloc/ffi_targets.h"
#include "client/hloc/one_shot.h"
#include "client/hloc/outputs.h"
#include "client/hloc/report.h"
#include "client/tiered/load.h"
#include "proto/fixed.h"
#include "proto/hlox.h"
#include "runtime/model/model.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

void check_file_counts(const Flags& flags, size_t replicas) {
  const auto wrong = [&](std::string_view flag, size_t given, std::string_view other_way) {
    fail(Fault::usage, "{} is given {} for {}: give it once for each replica{}{}", flag,
         count_of(given, "time"), count_of(replicas, "replica"), other_way,
         replicas == 1 ? ", and compile with --replicas" : "");
  };
  if (flags.inputs.size() > 1 && flags.inputs.size() != replicas) {
    wrong("--inputs", flags.inputs.size(), replicas > 1 ? ", or once for all" : "");
  }
  if (!flags.outputs.empty() && flags.outputs.size() != replicas) {
    wrong("--outputs", flags.outputs.size(), "");
  }
}

Executable compile_module(const Flags& flags, std::string_view module) {
  check_file_counts(flags, flags.options.replicas);
  // An executable that checks for NaN holds the module's names, which must stay out of the cache.
  const client::Compiled compiled = flags.check_nan
                                        ? compile_one_shot(Frame::check_nan, module, flags.options)
                                        : compile_with_progress(flags, module);
  return client::load_compiled(compiled);
}

Executable load_executable(const Flags& flags, std::string hlox) {
  if (flags.check_nan) {
    fail(Fault::usage,
         "--check-nan needs the module: {} is an executable, which holds no names or source lines",
         flags.file);
  }
  Executable executable = client::load(std::move(hlox), settings_for(flags));
  if (flags.has_replicas && flags.options.replicas != executable.replicas()) {
    fail(Fault::usage, "{} is compiled for {}, not {}", flags.file,
         count_of(executable.replicas(), "replica"), flags.options.replicas);
  }
  if (!flags.options.fixed.empty() && flags.options.fixed != executable.fixed()) {
    fail(Fault::usage, "the fixed arguments of {} are {}, not {}", flags.file,
         fixed_to_string(executable.fixed()), fixed_to_string(flags.options.fixed));
  }
  check_file_counts(flags, executable.replicas());
  if (flags.has_compile_options) {
    warn(fmt::format("-O and --target have no effect: {} is already compiled, at level {} for {}",
                     flags.file, name(executable.level()), to_string(executable.target())));
  }
  return executable;
}

std::vector<Memory> read_inputs(const std::string& path, std::span<const ArrayType> parameters) {
  if (!path.empty()) {
    const std::string file = read_file(path);
    return with_path_in_errors(path, [&] { return read_npz(file, parameters); });
  }
  if (parameters.empty()) return {};
  constexpr size_t kMostListed = 8;
  std::vector<std::string> types;
  for (const ArrayType& type : parameters.first(std::min(parameters.size(), kMostListed))) {
    types.push_back(to_string(type));
  }
  if (parameters.size() > kMostListed) types.emplace_back("...");
  refuse("the module takes {} ({}); pass an .npz file with --inputs",
         count_of(parameters.size(), "argument"), fmt::join(types, ", "));
}

/// Returns the results of each replica. They may point into `inputs`.
std::vector<std::vector<Result>> execute(const Executable& executable,
                                         std::span<const std::vector<Memory>> inputs, Seed seed) {
  std::vector<std::vector<Argument>> arguments(executable.replicas());
  for (size_t replica = 0; replica < arguments.size(); ++replica) {
    const std::vector<Memory>& own = inputs[inputs.size() == 1 ? 0 : replica];
    // The runtime leaves a donated array alone if several replicas share it.
    for (size_t i = 0; i < own.size(); ++i) {
      arguments[replica].push_back({executable.parameters()[i], own[i].get(), /*donated=*/true});
    }
  }
  return executable.run_replicas(arguments, seed);
}

void save_results(const std::string& path, std::span<const ArrayType> types,
                  std::span<const Result> results) {
  std::vector<const std::byte*> arrays;
  arrays.reserve(results.size());
  for (const Result& result : results) arrays.push_back(result.data);
  write_file_atomically(path, write_npz(types, arrays));
}

/// Prints the JSON directly, since a tree of JSON values would take many times the memory of the
/// arrays.
void print_as_json(std::span<const ArrayType> types, std::span<const std::vector<Result>> results,
                   bool with_values) {
  if (results.size() > 1) fmt::print("{{\"replicas\": [");
  for (size_t replica = 0; replica < results.size(); ++replica) {
    fmt::print("{}{{\"results\": [", replica > 0 ? ", " : "");
    for (size_t i = 0; i < types.size(); ++i) {
      fmt::print("{}\n  {{\"type\": \"{}\", \"shape\": [{}]", i > 0 ? "," : "",
                 info(types[i].element).name, fmt::join(types[i].dims, ", "));
      if (with_values) fmt::print(", \"values\": {}", to_json(types[i], results[replica][i].data));
      fmt::print("}}");
    }
    fmt::print("\n]}}");
  }
  fmt::print("{}\n", results.size() > 1 ? "]}" : "");
}

void print_as_text(std::span<const ArrayType> types, std::span<const std::vector<Result>> results) {
  for (size_t replica = 0; replica < results.size(); ++replica) {
    for (size_t i = 0; i < types.size(); ++i) {
      if (results.size() > 1) fmt::print("replica {}, ", replica);
      fmt::print("result {}: {}\n{}\n", i, to_string(types[i]),
                 to_text(types[i], results[replica][i].data));
    }
  }
}

}  // namespace

void run(const Flags& flags) {
  std::string file = read_file(flags.file);
  check_outputs(flags.outputs, flags.file);
  for (const std::string& target : flags.ffi_targets) load_ffi_target(target);
  Executable executable = with_path_in_errors(flags.file, [&] {
    return looks_like_hlox(file) ? load_executable(flags, std::move(file))
                                 : compile_module(flags, std::exchange(file, {}));
  });
  if (!executable.sections().manifest.empty()) {
    const std::string beside = checkpoint_beside(flags.file);
    check_outputs(flags.outputs, flags.weights.empty() ? beside : flags.weights);
  }
  executable = with_weights(std::move(executable), flags.file, flags.weights);

  std::vector<std::vector<Memory>> inputs;
  for (const std::string& path : flags.inputs) {
    inputs.push_back(read_inputs(path, executable.parameters()));
  }
  if (inputs.empty()) inputs.push_back(read_inputs("", executable.parameters()));
  const auto results =
      with_path_in_errors(flags.file, [&] { return execute(executable, inputs, flags.seed); });

  for (size_t replica = 0; replica < flags.outputs.size(); ++replica) {
    save_results(flags.outputs[replica], executable.results(), results[replica]);
  }
  keep_reports_out_of(flags.outputs);
  if (flags.json) return print_as_json(executable.results(), results, flags.outputs.empty());
  if (flags.outputs.empty()) print_as_text(executable.results(), results);
}

}  // namespace hlod::hloc
