// The commands of hlocache.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/hlocache/report.h"

namespace hlod::cache {

struct Arguments {
  std::string directory;
  bool json = false;

  std::string key;
  std::vector<std::string> keys;
  EntryQuery query;
  std::optional<int64_t> limit;
  bool all = false;
  bool repair = false;
  std::string max_size;
  std::string unused_for;
  std::string bundle;
  std::string module;
  std::string executable;
  std::string target;
  std::optional<uint32_t> replicas;
  std::string fixed;

  Format format() const { return json ? Format::json : Format::table; }
};

/// What a command prints, and what it exits with.
struct Outcome {
  std::string report;
  int code = 0;
};

using Command = Outcome (*)(const Arguments&);

Outcome list(const Arguments& arguments);
Outcome show(const Arguments& arguments);
Outcome stats(const Arguments& arguments);
Outcome explain(const Arguments& arguments);
Outcome extract(const Arguments& arguments);
Outcome export_entries(const Arguments& arguments);

Outcome verify(const Arguments& arguments);
Outcome collect(const Arguments& arguments);
Outcome remove_entries(const Arguments& arguments);
Outcome import_entries(const Arguments& arguments);

/// Returns the one entry whose key starts with `prefix`, ignoring case. Throws if there is none, or
/// several.
Entry entry_named(std::optional<Store>& store, const std::string& prefix,
                  const Arguments& arguments);

}  // namespace hlod::cache
