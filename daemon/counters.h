// The counters that `hloc status` and /metrics report.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "daemon/histogram.h"

namespace hlod::daemon {

struct Counters {
  using Count = std::atomic<uint64_t>;

  Count requests;
  Count compiles;
  Count hits;
  Count remote_hits;
  Count joined;
  Count kernel_hits;
  Count kernel_misses;
  Count failures;
  Count turned_away;
  Count cancelled;
  Count worker_crashes;
  Count cache_errors;
  Count refused_peers;
  Count forwarded;
  Count fleet_fallbacks;

  Histogram request_seconds;
  Histogram compile_seconds;
};

struct CounterRow {
  std::string_view name;
  Counters::Count Counters::* count;
  std::string_view help;
};

/// What Status and /metrics report.
inline constexpr auto kCounterRows = std::to_array<CounterRow>({
    {"requests", &Counters::requests, "Compile requests received"},
    {"compiles", &Counters::compiles, "Compiles finished"},
    {"hits", &Counters::hits, "Requests answered from the cache"},
    {"remote_hits", &Counters::remote_hits, "Requests answered from the remote cache"},
    {"joined", &Counters::joined, "Requests answered by another request's compile"},
    {"kernel_hits", &Counters::kernel_hits, "Kernels that a compile took from the cache"},
    {"kernel_misses", &Counters::kernel_misses, "Kernels that a compile sought there in vain"},
    {"failures", &Counters::failures, "Requests that ended in an error"},
    {"turned_away", &Counters::turned_away, "Requests told to come back, as the queue was full"},
    {"cancelled", &Counters::cancelled, "Jobs that a user cancelled"},
    {"worker_crashes", &Counters::worker_crashes, "Workers that died in a job"},
    {"cache_errors", &Counters::cache_errors, "Reads and writes of the cache that failed"},
    {"refused_peers", &Counters::refused_peers, "Connections from users who are not served"},
    {"forwarded", &Counters::forwarded, "Misses that the pool answered"},
    {"pool_fallbacks", &Counters::fleet_fallbacks, "Misses that the pool did not answer"},
});

}  // namespace hlod::daemon
