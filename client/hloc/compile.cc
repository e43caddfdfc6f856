#include "client/hloc/compile.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "client/hloc/one_shot.h"
#include "client/hloc/outputs.h"
#include "client/hloc/report.h"
#include "client/progress/display.h"
#include "proto/hlox.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

/// Writes each dump as it arrives, so that those from before a failure are kept.
client::Compiled compile_and_dump(const Flags& flags, std::string_view module) {
  std::string last;
  const auto save = [&](const std::string& name, std::string_view text) {
    const std::string path = std::filesystem::path(flags.dump_dir) / name;
    check_outputs({&path, 1}, flags.file);
    write_file_atomically(path, text);
    last = path;
  };
  try {
    return compile_one_shot(Frame::dump, module, flags.options, save);
  } catch (const Error& error) {
    if (last.empty()) throw;
    fail(error.fault(), "{}\nThe last dump is {}.", error.what(), last);
  }
}

void make_directory(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail(Fault::environment, "cannot make the directory {}: {}", path, error.message());
}

std::string outcome_text(const v1::CompileResponse& compiled) {
  const bool was_spared = compiled.cache() == "hit" || compiled.cache() == "remote";
  return fmt::format("{} ({} {:.1f} ms)", compiled.cache(),
                     was_spared ? "saved a compile of" : "compiled in", compiled.compile_ms());
}

void print_compile_text(const Flags& flags, const v1::CompileResponse& compiled,
                        std::string_view executable) {
  const auto row = [](std::string_view name, std::string_view value) {
    if (!value.empty()) fmt::print("{:<8} {}\n", name, escape_controls(value));
  };
  row("key", compiled.key());
  row("cache", outcome_text(compiled));
  row("reason", compiled.recompile().reason());
  row("remedy", compiled.recompile().remedy());
  row("level", compiled.level());
  row("target", compiled.target());
  if (compiled.replicas() > 1) row("replicas", std::to_string(compiled.replicas()));
  // An external compiler does not report how much memory its output needs.
  if (const v1::MemoryBytes& memory = compiled.memory_bytes(); looks_like_hlox(executable)) {
    row("memory", fmt::format("{} arguments, {} results, {} scratch", size_text(memory.arguments()),
                              size_text(memory.results()), size_text(memory.scratch())));
  }
  row("dumps", flags.dump_dir);
  if (!flags.outputs.empty()) {
    row("output", fmt::format("{} ({})", flags.outputs[0], size_text(executable.size())));
  }
}

}  // namespace

client::Settings settings_for(const Flags& flags) {
  client::Settings settings = client::Settings::from_environment();
  settings.strict = settings.strict || flags.strict;
  settings.recompiles_to_warn = 0;  // The report gives the reason.
  return settings;
}

client::Compiled compile_with_progress(const Flags& flags, std::string_view module) {
  client::ProgressDisplay display;
  client::CompileOptions options = flags.options;
  options.label = flags.file;
  options.on_progress = display.listener();
  client::Compiled compiled = client::Client(settings_for(flags)).compile(module, options);
  if (!compiled.details.log().empty()) client::print_notice(compiled.details.log());
  return compiled;
}

void print_compile_json(const v1::CompileResponse& compiled) {
  Json recompile;
  if (const v1::Recompile& why = compiled.recompile(); compiled.has_recompile()) {
    recompile = {{"earlier_key", why.earlier_key()},
                 {"program", why.program()},
                 {"reason", why.reason()},
                 {"remedy", text_or_null(why.remedy())}};
  }
  const v1::MemoryBytes& memory = compiled.memory_bytes();
  print_json({{"key", compiled.key()},
              {"cache", compiled.cache()},
              {"level", compiled.level()},
              {"target", compiled.target()},
              {"replicas", compiled.replicas()},
              {"compile_ms", compiled.compile_ms()},
              {"memory_bytes",
               {{"arguments", memory.arguments()},
                {"results", memory.results()},
                {"scratch", memory.scratch()}}},
              {"recompile", recompile}});
}

void compile(const Flags& flags) {
  const std::string module = read_file(flags.file);
  if (!flags.dump_dir.empty()) make_directory(flags.dump_dir);
  check_outputs(flags.outputs, flags.file);
  const auto [compiled, executable] = with_path_in_errors(flags.file, [&] {
    return flags.dump_dir.empty() ? compile_with_progress(flags, module)
                                  : compile_and_dump(flags, module);
  });
  if (!flags.outputs.empty()) write_file_atomically(flags.outputs[0], executable);
  keep_reports_out_of(flags.outputs);
  flags.json ? print_compile_json(compiled) : print_compile_text(flags, compiled, executable);
}

}  // namespace hlod::hloc
