// The client library, through which hloc and the SDK talk to the daemon.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/compiled.h"
#include "client/settings.h"
#include "client/version.h"
#include "proto/options.h"
#include "proto/service.pb.h"

namespace hlod::client {

/// The options of one compile. service.proto describes the fields that have the same names there.
struct CompileOptions {
  Level level = kDefaultLevel;
  Target target;
  int replicas = 1;  ///< Zero for as many as the module's collectives imply.
  std::vector<int> fixed;
  int partitions = 0;
  std::vector<bool> open_results;
  bool with_signature = false;
  bool use_cache = true;
  bool verify = false;
  double deadline_seconds = 0;  ///< For the whole call, retries included. Zero for the settings'.
  v1::CompileRequest::OnMiss on_miss = v1::CompileRequest::COMPILE;
  std::vector<std::string> flags;
  std::string stored_key;
  std::string alias;
  std::string alias_note;
  std::string label;
  std::string describe_with_signature;

  // Both callbacks run on the calling thread, and never for a call that returns at once. If one
  // throws, the call ends, and the daemon stops the compile unless others are waiting for it.

  /// Called a few times a second. The elapsed time is this call's. While the daemon has no job for
  /// it, as when its queue is full, the phase is "waiting".
  std::function<void(const v1::Job&)> on_progress;
  /// Called about 20 times a second. Returning true ends the call with Fault::cancelled.
  std::function<bool()> interrupted;
};

/// Returns a request with these options. The caller adds the module, the deadline and the revision.
v1::CompileRequest request_for(const CompileOptions& options);

/// Talks to a daemon. It holds no lock or thread, so one Client may be used from many threads and
/// on both sides of a fork. Every call retries after a transient failure, and throws only
/// hlod::Error.
class Client {
 public:
  explicit Client(Settings settings = Settings::from_environment());

  // These start a daemon if none answers.

  /// `module` is empty if the options have a stored key, or to look up an alias alone.
  Compiled compile(std::string_view module, const CompileOptions& options = {}) const;

  /// Lists the entries that this user has compiled or used. An empty level matches all.
  std::vector<v1::EntriesResponse::Entry> entries(std::optional<Level> level = {}) const;

  // These never start a daemon, and return nothing if none is running.

  std::optional<v1::StatusResponse> status() const;
  std::optional<v1::JobsResponse> jobs() const;
  std::optional<v1::CancelResponse> cancel(uint64_t job) const;

  /// Waits until the daemon has exited, and returns its endpoint.
  std::optional<std::string> stop() const;

  /// Returns the endpoint at which this client would start a daemon, such as "@name".
  std::string endpoint() const;

  const Settings& settings() const { return settings_; }

 private:
  Settings settings_;
};

}  // namespace hlod::client
