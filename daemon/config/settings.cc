#include "daemon/config/settings.h"

#include <grp.h>
#include <pwd.h>
#include <strings.h>

#include <algorithm>
#include <sstream>

#include "proto/endpoint.h"
#include "support/cpu_quota.h"
#include "support/error.h"
#include "support/files.h"
#include "support/memory_limit.h"
#include "support/numbers.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

int count(std::string_view text, int most) {
  const double number = parse_number<double>(text).value_or(0);
  if (!(number >= 1 && number <= most) || number != static_cast<int>(number)) {
    fail(Fault::usage, "'{:.40}' is not a whole number from 1 to {}", text, most);
  }
  return static_cast<int>(number);
}

double seconds(std::string_view text) {
  const double number = parse_number<double>(text).value_or(-1);
  if (!(number >= 0 && number <= 1e9)) {
    fail(Fault::usage, "'{:.40}' is not a number of seconds, from 0 to 1e9", text);
  }
  return number;
}

void set_worker_memory(Config& config, const std::string& value) {
  config.worker_memory_bytes = parse_byte_size(value);
  if (config.worker_memory_bytes > 0 && config.worker_memory_bytes < 1 << 20) {
    fail(Fault::usage, "'{}' is under a megabyte: give a unit, as in 8G, or 0 for no limit", value);
  }
}

void set_group(Config& config, const std::string& name) {
  const group* entry = ::getgrnam(name.c_str());
  config.group = entry ? entry->gr_gid : parse_number<gid_t>(name);
  if (!config.group && !name.empty()) fail(Fault::usage, "there is no group '{:.40}'", name);
}

void set_users(Config& config, const std::string& names) {
  config.users.clear();
  std::istringstream list(names);
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    const passwd* entry = ::getpwnam(name.c_str());
    const auto uid = entry ? entry->pw_uid : parse_number<uid_t>(name);
    if (!uid || uid == kNobody) fail(Fault::usage, "there is no user '{:.40}'", name);
    config.users.push_back(*uid);
  }
}

void set_log_level(Config& config, const std::string& name) {
  const auto* found = std::ranges::find_if(
      kSeverityNames, [&](auto known) { return ::strcasecmp(known.data(), name.c_str()) == 0; });
  if (found == kSeverityNames.end()) {
    fail(Fault::usage, "'{:.40}' is none of debug, info, warning and error", name);
  }
  config.log_level = static_cast<Severity>(found - kSeverityNames.begin());
}

using Value = const std::string&;

constexpr auto kSettings = std::to_array<Setting>({
    {"endpoint", "HLOD_ENDPOINT", Setting::text, "@NAME",
     "Where to listen; by default, where hloc looks",
     [](Config& to, Value name) {
       to.endpoint = name.empty() ? "" : Endpoint::parse(name).text();
     }},
    {"cache_dir", "HLOD_CACHE_DIR", Setting::path, "DIR", "The cache; by default, this user's",
     [](Config& to, Value folder) { to.cache_dir = folder; }},
    {"cache_size", "HLOD_CACHE_SIZE", Setting::number, "SIZE",
     "The cache's limit, by default 10G; 0 is none",
     [](Config& to, Value size) { to.cache_size_bytes = parse_byte_size(size); }},
    {"remote_cache", "HLOD_REMOTE_CACHE", Setting::text, "URL",
     "A cache shared with other machines", [](Config& to, Value url) { to.remote_cache = url; }},
    {"workers", nullptr, Setting::number, "N", "How many modules are compiled at once",
     [](Config& to, Value number) { to.workers = count(number, 1024); }},
    {"worker_memory", "HLOD_WORKER_MEMORY", Setting::number, "SIZE",
     "Each worker's limit, by default 3/4 of the memory; 0 is none", set_worker_memory},
    {"total_worker_memory", nullptr, Setting::number, "SIZE",
     "The limit for all workers together, by default 3/4 of the memory",
     [](Config& to, Value size) { to.total_worker_memory_bytes = parse_byte_size(size); }},
    {"queue_limit", nullptr, Setting::number, "N", "How many jobs may wait for a worker",
     [](Config& to, Value number) { to.queue_limit = count(number, 1'000'000); }},
    {"group", nullptr, Setting::number, "GROUP", "Serve this group's members too", set_group},
    {"users", nullptr, Setting::list, "USER,...", "Serve these users too", set_users},
    {"drain_seconds", nullptr, Setting::number, "SECONDS",
     "What requests get to finish, once asked to stop",
     [](Config& to, Value time) { to.drain_seconds = seconds(time); }},
    {"idle_exit", nullptr, Setting::number, "SECONDS", "Exit when idle this long; 0 is never",
     [](Config& to, Value time) { to.idle_exit_seconds = seconds(time); }},
    {"log_level", nullptr, Setting::text, "LEVEL", "debug, info, warning or error", set_log_level},
    {"pool", nullptr, Setting::text, "HOST:PORT", "Forward misses to this pool of daemons",
     [](Config& to, Value address) { to.fleet.forward_to = Address::parse(address); }},
    {"pool_timeout", nullptr, Setting::number, "SECONDS", "The pool's longest silence",
     [](Config& to, Value time) { to.fleet.forward_timeout_seconds = count(time, 3600); }},
    {"listen", nullptr, Setting::text, "HOST:PORT", "Serve as a member of a pool",
     [](Config& to, Value address) { to.fleet.listen = Address::parse(address); }},
    {"tls_certificate", nullptr, Setting::path, "FILE", "This daemon's, for --pool or --listen",
     [](Config& to, Value file) { to.fleet.certificate = file; }},
    {"tls_key", nullptr, Setting::path, "FILE", "That certificate's key",
     [](Config& to, Value file) { to.fleet.key = file; }},
    {"tls_ca", nullptr, Setting::path, "FILE", "The authorities that sign its peers' certificates",
     [](Config& to, Value file) { to.fleet.authority = file; }},
    {"monitor", nullptr, Setting::text, "HOST:PORT", "Serve /healthz and /metrics as plain HTTP",
     [](Config& to, Value address) { to.fleet.monitor = Address::parse(address); }},
});

}  // namespace

std::span<const Setting> settings() { return kSettings; }

Config default_config(bool on_demand) {
  return {
      .worker_program = this_program().replace_filename("hlod-worker"),
      .worker_memory_bytes = -1,
      .total_worker_memory_bytes = memory_limit() / 4 * 3,
      .cache_size_bytes = int64_t{10} << 30,
      .idle_exit_seconds = on_demand ? 600.0 : 0.0,
      .on_demand = on_demand,
  };
}

void derive_worker_limits(Config& config) {
  int64_t &each = config.worker_memory_bytes, &all = config.total_worker_memory_bytes;
  if (each < 0) each = all;
  all = all == 0 ? INT64_MAX : std::max(all, each);
  if (config.workers > 0) return;
  // A worker compiles on several threads, and holds memory while idle. So only a member of a pool,
  // which does nothing else, has one for each processor.
  constexpr int64_t kMemoryForEach = int64_t{2} << 30;
  const int most = std::min(usable_processors(), config.fleet.listen ? 64 : 4);
  config.workers =
      static_cast<int>(std::max<int64_t>(std::min<int64_t>(most, all / kMemoryForEach), 2));
}

}  // namespace hlod::daemon
