// hlocache: inspects and maintains a cache directory, with or without a daemon.

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cache/hlocache/commands.h"
#include "cache/store/directory.h"
#include "support/text.h"

namespace hlod::cache {
namespace {

const std::map<std::string, EntryQuery::Order> kOrders = {
    {"used", EntryQuery::last_used}, {"created", EntryQuery::created},
    {"size", EntryQuery::size},      {"hits", EntryQuery::hits},
    {"key", EntryQuery::by_key},     {"compile", EntryQuery::compile_time}};

void add_commands(CLI::App& app, Arguments& arguments, Command& chosen) {
  const auto command = [&](const char* name, Command function, const char* help) {
    CLI::App* added = app.add_subcommand(name, help)->fallthrough();
    added->add_flag("--json", arguments.json, "Print JSON");
    return added->callback([&chosen, function] { chosen = function; });
  };
  const auto one_key = [&](CLI::App* to) {
    to->add_option("KEY", arguments.key, "A key, or enough of its start")->required();
    return to;
  };
  const auto filters = [&](CLI::App* to) {
    to->add_option("-O,--level", arguments.query.level, "Only entries of this level")
        ->check(CLI::IsMember({"eager", "0", "1", "2", "3"}));
    to->add_option("--target", arguments.query.target_prefix, "Only targets that start so");
    return to;
  };
  const auto keys_or_filters = [&](CLI::App* to) {
    return filters(to)
        ->add_option("KEY", arguments.keys, "Keys, or enough of the start of each")
        ->excludes("--level", "--target");
  };

  CLI::App* ls = filters(command("ls", list, "List the entries"));
  ls->add_option("PREFIX", arguments.key, "Only keys that start so");
  arguments.query.order = EntryQuery::last_used;
  ls->add_option_function<std::string>(
        "--sort", [&](const std::string& name) { arguments.query.order = kOrders.at(name); },
        "What comes first: the latest or the most. By default, the latest used")
      ->check(CLI::IsMember(kOrders));
  ls->add_flag("-r,--reverse", arguments.query.reverse, "Sort the other way");
  ls->add_option("-n,--limit", arguments.limit, "At most so many, or 0 for all")
      ->check(CLI::NonNegativeNumber);

  one_key(command("show", show, "Describe one entry, and check that it is intact"));
  command("stats", stats, "Give the hit rate, the time saved and sizes, by level and target");

  CLI::App* why = command("why", explain, "Say what differs from your nearest earlier entry");
  why->add_option("KEY|PROGRAM|MODULE", arguments.key, "An entry, a program's name, or a file")
      ->required();
  why->add_option("-O,--level", arguments.query.level, "What a module would be compiled at");
  why->add_option("--target", arguments.target, "What a module would be compiled for");
  why->add_option("--replicas", arguments.replicas, "How many of a module would run")
      ->check(CLI::PositiveNumber);
  why->add_option("--fixed", arguments.fixed, "Which of a module's arguments would be fixed");

  CLI::App* files = one_key(command("extract", extract, "Write an entry's executable or module"));
  files->add_option("-o,--executable", arguments.executable, "Where to")->type_name("FILE");
  files->add_option("--module", arguments.module, "Where to, as an HloModuleProto without names")
      ->type_name("FILE");

  command("verify", verify, "Check the index and every entry")
      ->add_flag("--repair", arguments.repair, "Remove what is damaged, and rebuild the index");

  CLI::App* gc = command("gc", collect, "Remove leftovers, remembered failures and old entries");
  gc->add_option("--max-size", arguments.max_size, "Evict down to this size, such as 500M")
      ->envname("HLOD_CACHE_SIZE")
      ->type_name("SIZE");
  gc->add_option("--older-than", arguments.unused_for, "Remove entries unused for, say, 30d")
      ->type_name("AGE");

  CLI::App* rm = command("rm", remove_entries, "Remove entries");
  keys_or_filters(rm)->excludes(
      rm->add_flag("--all", arguments.all, "Every entry, kernel and saved module")
          ->excludes("--level", "--target"));

  CLI::App* out = command("export", export_entries, "Write entries, by default all, to a bundle");
  out->add_option("FILE", arguments.bundle, "The bundle, or - for standard output")->required();
  keys_or_filters(out);

  command("import", import_entries, "Add the entries of a bundle, whose code you must trust")
      ->add_option("FILE", arguments.bundle, "The bundle, or - for standard input")
      ->required();
}

int run(int argc, char** argv) {
  Arguments arguments;
  Command chosen = nullptr;

  CLI::App app("Looks into hlod's cache of compiled executables, and looks after it.", "hlocache");
  app.set_version_flag("--version", HLOD_VERSION);
  app.require_subcommand(1);
  app.add_option("--cache-dir", arguments.directory, "The cache; by default, this user's")
      ->envname("HLOD_CACHE_DIR")
      ->type_name("DIR");
  add_commands(app, arguments, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : static_cast<int>(Fault::usage);
  }

  if (arguments.directory.empty()) arguments.directory = default_directory();
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, with a message.
  const auto [report, code] = chosen(arguments);
  if (std::fputs(report.c_str(), stdout) == EOF || std::fflush(stdout) == EOF) {
    fail(Fault::environment, "cannot write the report: {}", describe_errno());
  }
  return code;
}

}  // namespace
}  // namespace hlod::cache

int main(int argc, char** argv) try {
  return hlod::cache::run(argc, argv);
} catch (const std::exception& error) {
  const bool is_corrupt = dynamic_cast<const hlod::cache::sqlite::Corrupt*>(&error) != nullptr;
  std::fprintf(stderr, "hlocache: %s%s\n", hlod::escape_controls(error.what()).c_str(),
               is_corrupt ? "; `hlocache verify --repair` rebuilds it" : "");
  return hlod::exit_code(error);
}
