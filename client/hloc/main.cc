#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "client/hloc/commands.h"
#include "client/hloc/neuron.h"
#include "client/hloc/precompile/precompile.h"
#include "client/progress/display.h"
#include "client/tiered/load.h"
#include "proto/fixed.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod::hloc {
namespace {

constexpr int kMostReplicas = 256;
constexpr int kMostJobs = 256;

std::string check_positive(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return value > 0 && std::isfinite(value) ? "" : fmt::format("{} is not a positive number", text);
}

/// Parses a decimal number, and checks its range. CLI11 would read 010 as 8, and -1 as a huge
/// unsigned number.
template <class Number>
Number parse_whole(std::string_view flag, const std::string& text, Number least, Number most) {
  const std::optional<Number> value = parse_number<Number>(text);
  if (!value || *value < least || *value > most) {
    fail(Fault::usage, "{} takes a whole number from {} to {}, not '{}'", flag, least, most, text);
  }
  return *value;
}

/// An empty value is most often an unset shell variable, so it is an error.
std::string check_not_empty(const std::string& text) { return text.empty() ? "it is empty" : ""; }

CLI::App* add_command(CLI::App& app, Flags& flags, const char* name,
                      const std::function<void(const Flags&)>& command, const char* description) {
  CLI::App* added = app.add_subcommand(name, description);
  added->add_flag("--json", flags.json, "Report in JSON");
  return added->callback([added, command, &flags] {
    if (added->get_name() != "doctor") {
      flags.options = client::for_this_process(flags.options);
      // Commands that start their own worker do not read client::Settings.
      flags.options.verify |= switch_from_environment("HLOD_VERIFY", false);
    }
    command(flags);
  });
}

CLI::Option* add_text(CLI::App* command, const char* name, std::string& value, const char* kind,
                      const char* description) {
  return command->add_option(name, value, description)->type_name(kind)->check(check_not_empty);
}

CLI::Option* add_parsed(CLI::App* command, const char* name, const char* kind,
                        const char* description,
                        const std::function<void(const std::string&)>& parse) {
  return command->add_option_function<std::string>(name, parse, description)
      ->type_name(kind)
      ->check(check_not_empty);
}

/// A flag that may be repeated. It takes one file each time, so it never swallows the program's.
void add_files(CLI::App* command, const char* name, std::vector<std::string>& files,
               const char* kind, const char* description) {
  command->add_option(name, files, description)
      ->type_name(kind)
      ->check(check_not_empty)
      ->allow_extra_args(false);
}

void add_compile_options(CLI::App* command, Flags& flags) {
  const auto given = [&flags](const std::string&) { flags.has_compile_options = true; };
  add_parsed(command, "-O,--level", "LEVEL",
             "eager (or 0), 1, 2 (the default), 3, auto (eager for a small module, else 2), or "
             "tiered (2 if that is cached, else eager)",
             [&flags](const std::string& text) { flags.options.level = parse_client_level(text); })
      ->each(given);
  add_parsed(
      command, "--target", "TARGET",
      "cpu (the default), an instruction set as in cpu:avx2, a GPU as in cuda or cuda:sm_90, "
      "or an external target",
      [&flags](const std::string& text) { flags.options.target = parse_target(text); })
      ->each(given);
  add_parsed(command, "--replicas", "N", "From 1 (the default) to 256",
             [&flags](const std::string& text) {
               flags.options.replicas = parse_whole("--replicas", text, 1, kMostReplicas);
               flags.has_replicas = true;
             });
  add_parsed(command, "--fixed", "LIST", "The arguments that are bound once, such as 0,2-5",
             [&flags](const std::string& text) { flags.options.fixed = parse_fixed(text); });
  command->add_flag("--verify", flags.options.verify, "Check the compiler's work after each phase");
}

CLI::Option* add_strict(CLI::App* command, Flags& flags) {
  return command->add_flag("--strict", flags.strict, "Fail on a miss, and compile nothing");
}

void add_deadline(CLI::App* command, Flags& flags, const char* description) {
  command->add_option("--deadline", flags.options.deadline_seconds, description)
      ->type_name("SECONDS")
      ->check(check_positive);
}

void add_compile(CLI::App& app, Flags& flags) {
  CLI::App* command = add_command(app, flags, "compile", compile, "Compile a module");
  add_text(command, "module", flags.file, "FILE", "HLO or StableHLO, as text or in binary")
      ->required();
  add_parsed(command, "-o,--output", "FILE", "Save the executable (.hlox)",
             [&flags](const std::string& path) { flags.outputs = {path}; });
  add_compile_options(command, flags);
  command->add_flag_callback(
      "--no-cache", [&flags] { flags.options.use_cache = false; }, "Use no stored result");
  add_deadline(command, flags, "Give up after this long");
  add_text(command, "--dump", flags.dump_dir, "DIR", "Write each phase's output, and the LLVM IR")
      ->excludes(add_strict(command, flags));
}

void add_run(CLI::App& app, Flags& flags) {
  CLI::App* command = add_command(app, flags, "run", run, "Run a module or an executable");
  add_text(command, "program", flags.file, "FILE", "A module, or a .hlox executable")->required();
  add_files(command, "--inputs", flags.inputs, "IN.npz",
            "The arguments: arr_0, arr_1 and so on. Give it once, or once for each replica");
  add_files(command, "--outputs", flags.outputs, "OUT.npz",
            "Save the results, and print none. Give it once for each replica");
  add_text(command, "--weights", flags.weights, "FILE",
           "A model's checkpoint; by default, the .safetensors file beside its .hlox file");
  add_files(command, "--ffi-target", flags.ffi_targets, "NAME=LIBRARY[:SYMBOL]",
            "Load the FFI handler of the custom calls to NAME. Give it once for each name");
  add_compile_options(command, flags);
  add_parsed(command, "--seed", "N", "For the rng op; a new one for each run by default",
             [&flags](const std::string& text) {
               flags.seed = parse_whole<uint64_t>("--seed", text, 0, UINT64_MAX);
             });
  command
      ->add_flag("--check-nan", flags.check_nan,
                 "Run at level eager, and name the first instruction that makes a NaN")
      ->excludes(add_strict(command, flags));
}

void add_inspect(CLI::App& app, Flags& flags) {
  CLI::App* command = add_command(app, flags, "inspect", inspect,
                                  "Show a program's signature, ops, memory needs and kernels");
  add_text(command, "program", flags.file, "FILE", "A module, or a .hlox executable")->required();
  add_compile_options(command, flags);
  command->add_flag("--all", flags.all, "Show long lists in full");
}

void add_precompile(CLI::App& app, Flags& flags, PrecompileFlags& own) {
  CLI::App* command = add_command(
      app, flags, "precompile", [&own](const Flags& shared) { precompile(shared, own); },
      "Compile many modules into the cache, in parallel");
  command->add_option("paths", own.paths, "Modules, folders and Neuron caches")
      ->type_name("PATH")
      ->check(check_not_empty);
  command->add_flag("--from-cache", own.from_cache, "Also the modules of your eager entries");
  add_compile_options(command, flags);
  command->get_option("--level")->each([&own](const std::string&) { own.has_level = true; });
  command->get_option("--replicas")->description("By default, as many as each module implies");
  add_parsed(
      command, "-j,--jobs", "N", "Requests at a time; one per CPU by default",
      [&own](const std::string& text) { own.jobs = parse_whole("--jobs", text, 1, kMostJobs); });
  add_deadline(command, flags, "Give up on a module after this long");
  add_strict(command, flags);
}

void add_cancel(CLI::App& app, Flags& flags) {
  CLI::App* command = add_command(app, flags, "cancel", cancel, "End a job, for all its callers");
  add_parsed(command, "job", "JOB", "Its number in hloc jobs", [&flags](const std::string& text) {
    flags.job = parse_whole<uint64_t>("cancel", text, 1, UINT64_MAX);
  })->required();
}

void add_commands(CLI::App& app, Flags& flags, PrecompileFlags& precompile_flags) {
  add_compile(app, flags);
  add_run(app, flags);
  add_inspect(app, flags);
  add_precompile(app, flags, precompile_flags);
  add_command(app, flags, "status", status, "Show the daemon, its workers and its counters");
  add_command(app, flags, "jobs", jobs, "List the compiles that are queued or under way");
  add_cancel(app, flags);
  add_command(app, flags, "stop", stop, "Stop the daemon, and wait until it has exited");
  add_command(app, flags, "doctor", doctor, "Check the installation, and say what to do");
}

/// Exiting closes the connection, and the daemon then stops the compile.
void exit_on_interrupt(int /*signal*/) {
  const std::string_view message =
      ::isatty(STDERR_FILENO) ? "\nhloc: interrupted\n" : "hloc: interrupted\n";
  std::ignore = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(static_cast<int>(Fault::cancelled));
}

int execute(int argc, char** argv) {
  if (const std::vector<std::string> words(argv, argv + argc); is_neuron_command(words)) {
    compile_as_neuron(words);
    return 0;
  }
  Flags flags;
  PrecompileFlags precompile_flags;
  CLI::App app("Compiles HLO and StableHLO modules through the hlod daemon, and runs them.",
               "hloc");
  app.set_version_flag("--version", "hloc " HLOD_VERSION);
  app.footer(
      "It also takes neuronx-cc's arguments: see hloc --framework=XLA --help.\n"
      "Environment: HLOD_ENDPOINT, HLOD_CACHE_DIR, HLOD_REMOTE_CACHE, HLOD_STRICT, HLOD_VERIFY,\n"
      "             HLOD_PROGRESS\n"
      "Exit codes: 0 done, 1 module or input refused, 2 wrong usage,\n"
      "            3 daemon or environment failed, 4 deadline passed or cancelled");
  app.require_subcommand(0, 1);
  add_commands(app, flags, precompile_flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && argc > 1 && argv[1][0] != '-') {
      fail(Fault::usage, "there is no command '{}'\n\n{}", argv[1], app.help());
    }
    fail(Fault::usage, "{}\nSee hloc --help.", error.what());
  }
  if (app.get_subcommands().empty()) fail(Fault::usage, "a command is required\n\n{}", app.help());
  if (std::fflush(stdout) != 0) {
    fail(Fault::environment, "cannot write to standard output: {}", std::strerror(errno));
  }
  return 0;
}

}  // namespace
}  // namespace hlod::hloc

int main(int argc, char** argv) {
  std::signal(SIGINT, hlod::hloc::exit_on_interrupt);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` should merely fail.
  try {
    return hlod::hloc::execute(argc, argv);
  } catch (const std::exception& error) {
    const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    const char* message = out_of_memory ? "out of memory" : error.what();
    hlod::client::print_notice(fmt::format("hloc: {}", message));
    return hlod::exit_code(error);
  }
}
