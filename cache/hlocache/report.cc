#include "cache/hlocache/report.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace hlod::cache {
namespace {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;
using std::to_string;

constexpr size_t kShortKey = 12;
constexpr int kOneLine = -1;

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string render(const Json& json) { return json_text(json, 2) + "\n"; }

std::string render(Table table) {
  for (auto& row : table) {
    for (std::string& cell : row) cell = escape_controls(cell);
  }
  std::vector<size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i + 1 < row.size(); ++i) text += fmt::format("{:{}}  ", row[i], widths[i]);
    text += row.back() + "\n";
  }
  return text;
}

double milliseconds(int64_t microseconds) { return static_cast<double>(microseconds) / 1e3; }

std::string duration_text(int64_t microseconds) {
  const double ms = milliseconds(microseconds);
  if (ms >= 3600e3) return fmt::format("{:.1f} h", ms / 3600e3);
  return ms < 1e3 ? fmt::format("{:.1f} ms", ms) : fmt::format("{:.1f} s", ms / 1e3);
}

std::string time_text(int64_t microseconds) {
  constexpr int64_t kYear9999 = 253'370'764'800;  // A damaged row may hold any time.
  const std::time_t seconds = std::clamp<int64_t>(microseconds / 1'000'000, 0, kYear9999);
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(seconds));
}

std::string count_of_entries(int64_t count) { return count_of(count, "entry", "entries"); }

double hit_rate(const Totals& totals) {
  const auto hits = static_cast<double>(totals.hits);
  return hits > 0 ? hits / (hits + static_cast<double>(totals.misses)) : 0;
}

Json json_of(const Entry& entry) {
  const Summary& summary = entry.summary;
  return {{"key", summary.key},
          {"level", summary.level},
          {"target", summary.target},
          {"replicas", summary.replicas},
          {"bytes", entry.size},
          {"stored_bytes", entry.stored_size},
          {"digest", entry.digest},
          {"compile_ms", milliseconds(summary.compile_microseconds)},
          {"memory_bytes",
           {{"arguments", summary.argument_bytes},
            {"results", summary.result_bytes},
            {"scratch", summary.scratch_bytes}}},
          {"hits", entry.hits},
          {"created", time_text(entry.created)},
          {"last_used", time_text(entry.last_used)}};
}

Json json_of(const Totals& totals) {
  return {{"entries", totals.entries},    {"bytes", totals.bytes},
          {"hits", totals.hits},          {"misses", totals.misses},
          {"hit_rate", hit_rate(totals)}, {"saved_ms", milliseconds(totals.saved_microseconds)}};
}

}  // namespace

std::string report(const std::vector<Entry>& entries, Format format) {
  if (format == Format::json) {
    // Each entry is converted separately, since a million would not fit in memory as one Json
    // value.
    std::string list = "[";
    for (const Entry& entry : entries) {
      list += (list.size() == 1 ? "\n  " : ",\n  ") + json_text(json_of(entry), kOneLine);
    }
    return list + (entries.empty() ? "]\n" : "\n]\n");
  }
  Table table = {{"KEY", "LEVEL", "TARGET", "SIZE", "COMPILE", "HITS", "LAST USED"}};
  for (const Entry& entry : entries) {
    const Summary& summary = entry.summary;
    table.push_back({summary.key.substr(0, kShortKey), summary.level, summary.target,
                     size_text(entry.size), duration_text(summary.compile_microseconds),
                     to_string(entry.hits), time_text(entry.last_used)});
  }
  return render(table);
}

std::string report(const Inspection& inspection, Format format) {
  const auto& [entry, file, intact] = inspection;
  if (format == Format::json) {
    Json json = json_of(entry);
    json["file"] = file ? Json(file->string()) : Json();
    json["intact"] = intact;
    return render(json);
  }
  const Summary& summary = entry.summary;
  return render(Table{
      {"key", summary.key},
      {"level", summary.level},
      {"target", summary.target},
      {"replicas", to_string(summary.replicas)},
      {"size",
       fmt::format("{}, stored in {}", size_text(entry.size), size_text(entry.stored_size))},
      {"digest", entry.digest},
      {"place", file ? file->string() : "the index"},
      {"state", intact ? "intact" : "damaged: the next request compiles it again"},
      {"compile time", duration_text(summary.compile_microseconds)},
      {"memory",
       fmt::format("{} arguments, {} results, {} scratch", size_text(summary.argument_bytes),
                   size_text(summary.result_bytes), size_text(summary.scratch_bytes))},
      {"hits", to_string(entry.hits)},
      {"created", time_text(entry.created)},
      {"last used", time_text(entry.last_used)},
  });
}

std::string report(const Statistics& statistics, Format format) {
  const auto& [directory, groups, kernels, disk_bytes] = statistics;
  Totals all{.level = "all"};
  for (const Totals& group : groups) {
    all.entries += group.entries;
    all.bytes += group.bytes;
    all.misses += group.misses;
    all.hits += group.hits;
    all.saved_microseconds += group.saved_microseconds;
  }

  if (format == Format::json) {
    Json json = {{"directory", directory}, {"disk_bytes", disk_bytes}};
    json.update(json_of(all));
    json["kernels"] = {{"count", kernels.count}, {"bytes", kernels.bytes}};
    json["groups"] = Json::array();
    for (const Totals& group : groups) {
      json["groups"].push_back({{"level", group.level}, {"target", group.target}});
      json["groups"].back().update(json_of(group));
    }
    return render(json);
  }
  Table table = {
      {"LEVEL", "TARGET", "ENTRIES", "SIZE", "HITS", "MISSES", "HIT RATE", "TIME SAVED"}};
  const auto add_row = [&](const Totals& totals) {
    table.push_back({totals.level, totals.target, to_string(totals.entries),
                     size_text(totals.bytes), to_string(totals.hits), to_string(totals.misses),
                     fmt::format("{:.1f}%", 100 * hit_rate(totals)),
                     duration_text(totals.saved_microseconds)});
  };
  std::ranges::for_each(groups, add_row);
  add_row(all);
  return fmt::format("{}: {} on disk, with {} in {}\n\n{}", escape_controls(directory),
                     size_text(disk_bytes), count_of(kernels.count, "kernel"),
                     size_text(kernels.bytes), render(table));
}

std::string report(const VerifyResult& result, Format format) {
  const auto& [findings, index_problem, salvaged, repaired] = result;
  const int64_t requests = std::ssize(findings.damaged_shortcuts) + findings.damaged_failures;
  const int64_t kernels = std::ssize(findings.damaged_kernels);
  if (format == Format::json) {
    return render(Json{{"intact", result.is_clean()},
                       {"entries", findings.entries},
                       {"damaged", findings.damaged_keys},
                       {"damaged_requests", requests},
                       {"damaged_kernels", kernels},
                       {"index_problem", index_problem.empty() ? Json() : Json(index_problem)},
                       {"salvaged", salvaged ? Json(*salvaged) : Json()},
                       {"repaired", repaired}});
  }
  std::string text = index_problem.empty()
                         ? fmt::format("checked {}\n", count_of_entries(findings.entries))
                         : escape_controls(index_problem) + "\n";
  for (const std::string& key : findings.damaged_keys) {
    text += fmt::format("damaged: {}\n", escape_controls(key));
  }
  if (requests > 0) {
    text += fmt::format("damaged: {}\n", count_of(requests, "remembered request"));
  }
  if (kernels > 0) text += fmt::format("damaged: {}\n", count_of(kernels, "kernel"));
  if (salvaged) text += fmt::format("rebuilt the index, with {}\n", count_of_entries(*salvaged));
  return text + (result.is_clean() ? "all is intact\n"
                 : repaired ? "repaired: what was damaged is compiled again when it is needed\n"
                            : "`hlocache verify --repair` removes the damage\n");
}

std::string report(const Removal& removal, Format format) {
  const auto& [entries, freed_bytes, disk_bytes] = removal;
  if (format == Format::json) {
    return render(
        Json{{"removed", entries}, {"freed_bytes", freed_bytes}, {"disk_bytes", disk_bytes}});
  }
  return fmt::format("removed {} and freed {}; the cache takes {}\n", count_of_entries(entries),
                     size_text(freed_bytes), size_text(disk_bytes));
}

std::string report(const Extraction& extraction, Format format) {
  if (format == Format::table) return {};
  Json json = {{"key", extraction.key}};
  if (!extraction.module.empty()) json["module"] = extraction.module;
  if (!extraction.executable.empty()) json["executable"] = extraction.executable;
  return render(json);
}

std::string report(const Exported& exported, Format format) {
  const auto& [entries, bytes, damaged_keys] = exported;
  if (format == Format::json) {
    return render(Json{{"exported", entries}, {"bytes", bytes}, {"damaged", damaged_keys}});
  }
  std::string text =
      fmt::format("exported {} in {}\n", count_of_entries(entries), size_text(bytes));
  for (const std::string& key : damaged_keys) {
    text += fmt::format("left out, as damaged: {}\n", escape_controls(key));
  }
  return text;
}

std::string report(const Imported& imported, Format format) {
  const auto& [added, present] = imported;
  if (format == Format::json) return render(Json{{"imported", added}, {"present", present}});
  return fmt::format("imported {}; the cache already had {}\n", count_of_entries(added), present);
}

}  // namespace hlod::cache
