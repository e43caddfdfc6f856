// What each command of hlocache prints: a table for people, or JSON for scripts.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cache/hlocache/bundle.h"

namespace hlod::cache {

enum class Format { table, json };

/// An entry, and the result of checking it.
struct Inspection {
  Entry entry;
  std::optional<std::filesystem::path> file;
  bool intact = false;
};

struct Statistics {
  std::string directory;
  std::vector<Totals> groups;
  KernelTotals kernels;
  int64_t disk_bytes = 0;
};

struct VerifyResult {
  Findings findings;
  std::string index_problem;
  std::optional<int64_t> salvaged;
  bool repaired = false;

  bool is_clean() const { return index_problem.empty() && findings.is_clean(); }
};

struct Removal {
  int64_t entries = 0;
  int64_t freed_bytes = 0;
  int64_t disk_bytes = 0;  ///< Afterwards.
};

struct Extraction {
  std::string key;
  std::string module;
  std::string executable;
};

std::string report(const std::vector<Entry>& entries, Format format);
std::string report(const Inspection& inspection, Format format);
std::string report(const Statistics& statistics, Format format);
std::string report(const VerifyResult& result, Format format);
std::string report(const Removal& removal, Format format);
std::string report(const Extraction& extraction, Format format);
std::string report(const Exported& exported, Format format);
std::string report(const Imported& imported, Format format);

}  // namespace hlod::cache
