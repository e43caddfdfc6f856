#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/settings.h"
#include "client/version.h"
#include "proto/options.h"
#include "proto/service.pb.h"

namespace hlod::client {

/// service.proto describes the fields that have its names.
struct CompileOptions {
  Level level = kDefaultLevel;
  Target target;
  int replicas = 1;  ///< Zero for as many as the module's collectives imply.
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

  // Both are called on the calling thread, and only once the call has lasted a moment. What they
  // throw ends the call, and frees the worker unless others wait for it too.

  /// Called a few times a second. The elapsed time is this call's. While the daemon has no job for
  /// it, as when its queue is full, the phase is "waiting".
  std::function<void(const v1::Job&)> on_progress;
  /// Asked some 20 times a second. True ends the call with Fault::cancelled.
  std::function<bool()> interrupted;
};

/// A request with these options, as yet without its module, its deadline and its revision.
v1::CompileRequest request_for(const CompileOptions& options);

/// Talks to a daemon. It holds no lock or thread, so one Client may be used from many
/// threads and on both sides of a fork. Every call tries again after a failure that can pass, and
/// every failure is an hlod::Error.
class Client {
 public:
  explicit Client(Settings settings = Settings::from_environment());

  // These start a daemon if none answers.

  /// `module` is empty with a stored key, and to ask by alias alone.
  v1::CompileResponse compile(std::string_view module, const CompileOptions& options = {}) const;

  /// All that this user has compiled or used, at one level or at any.
  std::vector<v1::EntriesResponse::Entry> entries(std::optional<Level> level = {}) const;

  // These never start one, and give nothing if none runs.

  std::optional<v1::StatusResponse> status() const;
  std::optional<v1::JobsResponse> jobs() const;
  std::optional<v1::CancelResponse> cancel(uint64_t job) const;

  /// Returns the daemon's endpoint, once it has exited.
  std::optional<std::string> stop() const;

  /// Where this client would start a daemon, such as "@name".
  std::string endpoint() const;

  const Settings& settings() const { return settings_; }

 private:
  Settings settings_;
};

}  // namespace hlod::client
