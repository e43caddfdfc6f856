#include "client/hloc/precompile/precompile.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "client/hloc/compile.h"
#include "client/hloc/precompile/batch.h"
#include "client/hloc/precompile/module_files.h"
#include "client/hloc/report.h"
#include "client/neuron/command.h"
#include "client/progress/display.h"
#include "support/files.h"
#include "support/process/shell_words.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestFlagsFile = 1 << 20;

/// A Neuron cache keeps a module's flags beside it, as a list or as one line.
std::optional<neuron::NeuronCommand> flags_beside(const fs::path& module, const Target& target) {
  const fs::path file = module.parent_path() / "compile_flags.json";
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) return std::nullopt;
  try {
    if (fs::file_size(file) > kLargestFlagsFile) refuse("it is larger than 1 MiB");
    const Json flags = Json::parse(read_file(file));
    auto words = flags.is_string() ? split_shell_words(flags.get<std::string>())
                                   : flags.get<std::vector<std::string>>();
    words.push_back("--target=" + to_string(target));
    return neuron::parse_neuron_command(words);
  } catch (const std::exception& error) {
    refuse("{}: {}", file.string(), error.what());
  }
}

Task task_for(const ModuleFile& file, const Flags& flags, const PrecompileFlags& own) {
  Task task{.options = flags.options, .bytes = file.bytes};
  task.options.label = file.path;
  if (!flags.has_replicas) task.options.replicas = 0;
  try {
    if (!file.problem.empty()) refuse("{}", file.problem);
    if (auto beside = flags_beside(file.path, flags.options.target)) {
      task.options.flags = std::move(beside->flags);
      if (!own.has_level) task.options.level = beside->level;
    }
  } catch (const Error& error) {
    task.failure = error;
  }
  return task;
}

/// The task keeps the entry's target and replicas, so that the program that made the entry will
/// hit.
Task task_for(const v1::EntriesResponse::Entry& entry, const Flags& flags) {
  Task task{.options = flags.options};
  task.options.label = task.options.stored_key = entry.key();
  task.options.target = parse_target(entry.target());
  task.options.replicas = static_cast<int>(entry.replicas());
  task.options.fixed.clear();  // The daemon then takes the entry's own.
  return task;
}

struct Summary {
  size_t compiled = 0;
  size_t cached = 0;
  size_t failed = 0;
  size_t skipped = 0;
  Fault worst = Fault::refused;

  void add(const Task& task) {
    if (!task.failure) {
      ++(task.response.cache() == "miss" ? compiled : cached);
      return;
    }
    ++failed;
    worst = std::max(worst, task.failure->fault());
  }
};

Json describe(const Task& task) {
  Json row = {{task.options.stored_key.empty() ? "path" : "stored_key", task.options.label}};
  if (task.failure) {
    row["error"] = task.failure->what();
    return row;
  }
  const v1::CompileResponse& response = task.response;
  row.update(Json{{"key", response.key()},
                  {"cache", response.cache()},
                  {"level", response.level()},
                  {"target", response.target()},
                  {"replicas", response.replicas()},
                  {"compile_ms", response.compile_ms()}});
  return row;
}

void report_as_json(const Summary& summary, std::span<const Task> tasks, double seconds) {
  Json modules = Json::array();
  for (const Task& task : tasks) modules.push_back(describe(task));
  print_json({{"total", tasks.size()},
              {"compiled", summary.compiled},
              {"cached", summary.cached},
              {"failed", summary.failed},
              {"skipped", summary.skipped},
              {"seconds", seconds},
              {"modules", std::move(modules)}});
}

void report_as_text(const Summary& summary, size_t total, double seconds) {
  fmt::print("{}: {} compiled, {} cached, {} failed, in {}\n", count_of(total, "module"),
             summary.compiled, summary.cached, summary.failed, client::duration_text(seconds));
  if (summary.skipped > 0) fmt::print("{} skipped\n", count_of(summary.skipped, "other file"));
}

/// A cache that is full or read-only fails no compile, but it defeats this command.
void warn_if_unstored(const client::Client& client) {
  const std::optional<v1::StatusResponse> status = client.status();
  if (!status || status->cache_problem().empty()) return;
  warn("the cache may not have kept these: " + status->cache_problem());
}

}  // namespace

void precompile(Flags flags, const PrecompileFlags& own) {
  // A tiered run looks for level 2.
  if (flags.options.level == Level::tiered) flags.options.level = Level::o2;
  if (own.paths.empty() && !own.from_cache) fail(Fault::usage, "give a path, or --from-cache");
  if (own.from_cache && flags.options.level == Level::eager) {
    fail(Fault::usage, "--from-cache takes a higher level than eager");
  }
  const auto start = std::chrono::steady_clock::now();
  client::Settings settings = settings_for(flags);
  settings.strict = flags.strict;  // HLOD_STRICT is meant for the programs that run later.
  const client::Client client(std::move(settings));

  const ModuleFiles files = find_modules(own.paths);
  Summary summary{.skipped = files.skipped};
  std::vector<Task> tasks;
  for (const ModuleFile& file : files.modules) tasks.push_back(task_for(file, flags, own));
  if (own.from_cache) {
    for (const auto& entry : client.entries(Level::eager)) {
      // What an external compiler wrote does not carry its module.
      if (!is_other(parse_target(entry.target()))) tasks.push_back(task_for(entry, flags));
    }
  }

  const int cpus = static_cast<int>(std::thread::hardware_concurrency());
  run_batch(client, tasks, own.jobs > 0 ? own.jobs : std::clamp(cpus, 2, 64));
  for (const Task& task : tasks) summary.add(task);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  flags.json ? report_as_json(summary, tasks, elapsed.count())
             : report_as_text(summary, tasks.size(), elapsed.count());

  std::fflush(stdout);  // The report comes before the error.
  if (summary.compiled > 0) warn_if_unstored(client);
  if (tasks.empty() && !own.from_cache) refuse("no module was found");
  if (summary.failed > 0) fail(summary.worst, "{} failed", count_of(summary.failed, "module"));
}

}  // namespace hlod::hloc
