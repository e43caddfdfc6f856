#include "cache/hlocache/commands.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "cache/hlocache/bundle.h"
#include "cache/store/directory.h"
#include "cache/store/rebuild.h"
#include "cache/store/removal.h"
#include "proto/hlox.h"
#include "proto/options.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::cache {
namespace {

constexpr int64_t kMostRowsForPeople = 1000;
constexpr int kFoundDamage = static_cast<int>(Fault::refused);

std::optional<Store> open(const Arguments& arguments) {
  return Store::open_for_reading(arguments.directory);
}

EntryQuery query_of(const Arguments& arguments) {
  EntryQuery query = arguments.query;
  query.key_prefix = lower_case(arguments.key);
  if (!query.level.empty()) query.level = name(parse_level(query.level));
  return query;
}

/// Returns the keys on the command line, or if there are none, all that match the filters.
std::vector<std::string> chosen_keys(std::optional<Store>& store, const Arguments& arguments) {
  std::vector<std::string> keys;
  for (const std::string& prefix : arguments.keys) {
    if (prefix.empty()) fail(Fault::usage, "a key cannot be empty");
    keys.push_back(entry_named(store, prefix, arguments).summary.key);
  }
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  if (store && arguments.keys.empty()) {
    store->for_each_entry(query_of(arguments),
                          [&](const Entry& entry) { keys.push_back(entry.summary.key); });
  }
  return keys;
}

/// If anyone else, even root, added files to a cache, its owner could not manage them.
void require_owner(const Arguments& arguments, std::string_view verb) {
  struct stat facts{};
  if (::stat(arguments.directory.c_str(), &facts) == 0 && facts.st_uid != ::geteuid()) {
    fail(Fault::environment, "only the owner of {} may {} it: run this as user {}",
         arguments.directory, verb, facts.st_uid);
  }
}

/// Reads "90s", "30m", "12h", "7d" or "2w".
int64_t parse_microseconds(const std::string& text) {
  static const std::map<std::string, double> kSeconds = {
      {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 24 * 3600}, {"w", 7 * 24 * 3600}};
  char* unit = nullptr;
  const double number = std::strtod(text.c_str(), &unit);
  const auto seconds = kSeconds.find(unit);
  if (unit == text.c_str() || seconds == kSeconds.end() || !(number >= 0)) {
    fail(Fault::usage, "'{}' is not an age such as 90s, 30m, 12h, 7d or 2w", text);
  }
  return static_cast<int64_t>(std::min(number * seconds->second, 1e10) * 1e6);
}

/// Returns 0 if there is no cache, or if its index is too damaged to tell.
int64_t disk_bytes(const Arguments& arguments) try {
  std::optional<Store> store = open(arguments);
  return store ? store->disk_bytes() : 0;
} catch (const sqlite::Corrupt&) {
  return 0;
}

/// Runs `work`, which returns how many entries it removed, and reports the space freed.
Outcome report_removal(const Arguments& arguments, const std::function<int64_t()>& work) {
  const int64_t before = disk_bytes(arguments);
  Removal removal;
  removal.entries = work();
  removal.disk_bytes = disk_bytes(arguments);
  removal.freed_bytes = std::max<int64_t>(0, before - removal.disk_bytes);
  return {report(removal, arguments.format())};
}

Outcome removal(const Arguments& arguments, int64_t size_limit, const Remover& remover) {
  return report_removal(arguments, [&] {
    const bool has_cache = open(arguments).has_value();
    return has_cache ? remove_from(arguments.directory, size_limit, remover) : 0;
  });
}

}  // namespace

Entry entry_named(std::optional<Store>& store, const std::string& prefix,
                  const Arguments& arguments) {
  std::vector<Entry> found;
  if (store) found = store->entries({.key_prefix = lower_case(prefix), .limit = 2});
  if (found.empty()) refuse("no key in {} starts with '{}'", arguments.directory, prefix);
  if (found.size() > 1) {
    refuse("several keys start with '{}', among them {} and {}", prefix, found[0].summary.key,
           found[1].summary.key);
  }
  return found[0];
}

Outcome list(const Arguments& arguments) {
  EntryQuery query = query_of(arguments);
  const bool is_capped = !arguments.limit && !arguments.json;
  query.limit = is_capped ? kMostRowsForPeople + 1 : arguments.limit.value_or(0);
  if (query.limit == 0) query.limit = INT64_MAX;

  std::vector<Entry> entries;
  if (auto store = open(arguments)) entries = store->entries(query);
  if (is_capped && std::ssize(entries) > kMostRowsForPeople) {
    entries.pop_back();
    fmt::print(stderr, "hlocache: these are the first {}; --limit 0 lists all\n", entries.size());
  }
  return {report(entries, arguments.format())};
}

Outcome show(const Arguments& arguments) {
  std::optional<Store> store = open(arguments);
  Inspection inspection{.entry = entry_named(store, arguments.key, arguments), .intact = true};
  inspection.file = store->file_of(inspection.entry);
  try {
    store->find_key(inspection.entry.summary.key);
  } catch (const Damaged&) {
    inspection.intact = false;
  }
  return {report(inspection, arguments.format())};
}

Outcome stats(const Arguments& arguments) {
  Statistics statistics{.directory = arguments.directory};
  if (auto store = open(arguments)) {
    statistics.groups = store->totals();
    statistics.kernels = store->kernel_totals();
    statistics.disk_bytes = store->disk_bytes();
  }
  return {report(statistics, arguments.format())};
}

Outcome extract(const Arguments& arguments) {
  if (arguments.module.empty() && arguments.executable.empty()) {
    fail(Fault::usage, "say what to extract: --executable FILE, --module FILE or both");
  }
  std::optional<Store> store = open(arguments);
  const Summary summary = entry_named(store, arguments.key, arguments).summary;
  const SharedArtifact artifact = store->find_key(summary.key);
  if (!artifact) refuse("entry {} has just been removed", summary.key);

  if (!arguments.module.empty()) {
    if (!looks_like_hlox(artifact->hlox)) {
      refuse("entry {} holds no module: it is the output of {}", summary.key, summary.target);
    }
    write_file_atomically(arguments.module, carried_module(read_hlox(artifact->hlox)));
  }
  if (!arguments.executable.empty()) write_file_atomically(arguments.executable, artifact->hlox);
  return {
      report(Extraction{summary.key, arguments.module, arguments.executable}, arguments.format())};
}

Outcome export_entries(const Arguments& arguments) {
  std::optional<Store> store = open(arguments);
  const Exported exported =
      export_bundle(store ? &*store : nullptr, chosen_keys(store, arguments), arguments.bundle);
  Outcome outcome{report(exported, arguments.format()),
                  exported.damaged_keys.empty() ? 0 : kFoundDamage};
  if (arguments.bundle == "-" || arguments.bundle == "/dev/stdout") {
    std::fputs(std::exchange(outcome.report, {}).c_str(), stderr);
  }
  return outcome;
}

Outcome verify(const Arguments& arguments) {
  if (arguments.repair) require_owner(arguments, "repair");
  VerifyResult result;
  try {
    if (arguments.repair) result.salvaged = salvage(arguments.directory);
    if (auto store = open(arguments)) {
      result.findings = store->verify();
      if (arguments.repair) Writer(arguments.directory).repair(result.findings);
    }
  } catch (const sqlite::Corrupt& corrupt) {
    result.index_problem = corrupt.what();
    if (arguments.repair) {
      set_index_aside(arguments.directory, corrupt);
      result.salvaged = salvage(arguments.directory);
      Writer(arguments.directory).remove_stray_files();
    }
  }
  result.repaired = arguments.repair && !result.is_clean();
  return {report(result, arguments.format()),
          result.is_clean() || result.repaired ? 0 : kFoundDamage};
}

Outcome collect(const Arguments& arguments) {
  const int64_t limit = arguments.max_size.empty() ? 0 : parse_byte_size(arguments.max_size);
  const int64_t since =
      arguments.unused_for.empty() ? 0 : timestamp() - parse_microseconds(arguments.unused_for);
  return removal(arguments, limit, [&](Writer& writer) {
    writer.collect();
    const int64_t unused = writer.remove_unused_since(since);
    return unused + writer.keep_within_limit();
  });
}

Outcome remove_entries(const Arguments& arguments) {
  if (!arguments.all && arguments.keys.empty() && arguments.query.level.empty() &&
      arguments.query.target_prefix.empty()) {
    fail(Fault::usage, "say what to remove: keys, --level, --target or --all");
  }
  if (arguments.all) {
    return report_removal(arguments, [&] { return remove_everything(arguments.directory); });
  }
  std::optional<Store> store = open(arguments);
  const std::vector<std::string> keys = chosen_keys(store, arguments);
  store.reset();
  return removal(arguments, 0, [&](Writer& writer) { return writer.remove(keys); });
}

Outcome import_entries(const Arguments& arguments) {
  require_owner(arguments, "import into");
  return {report(import_bundle(arguments.directory, arguments.bundle), arguments.format())};
}

}  // namespace hlod::cache
