#pragma once

#include <optional>
#include <string>

#include "daemon/config/targets.h"
#include "daemon/peer.h"
#include "daemon/workers/worker_pool.h"
#include "proto/options.h"
#include "proto/service.pb.h"
#include "support/sha256.h"
#include "worker/launch/ptxas.h"

namespace hlod::daemon {

/// All that a job needs to know of a request.
struct JobSpec {
  v1::CompileRequest options;   ///< Only the fields that shape the executable.
  Level level = kDefaultLevel;  ///< The level in `options`, parsed.
  std::string module;
  Peer client;
  /// Of the user, the module's exact bytes and the options. Without one, a job leaves the cache and
  /// all other jobs alone.
  std::optional<std::string> digest;
  bool may_compile = true;

  // The other programs that the digest stands for, as they were when the request came.
  Ptxas ptxas;
  const ExternalTarget* external = nullptr;
  std::string external_version;

  std::string external_key;
  std::string expected_key;  ///< May be empty.
};

/// A request's options: checked, with their defaults, and with the compiler that they ask for.
class ResolvedOptions {
 public:
  /// Throws if they make no sense. Those of hlod's own compiler are checked by a worker.
  ResolvedOptions(const v1::CompileRequest& request, const Peer& client, Targets& targets,
                  const WorkerPool::Compiler& own_compiler);

  const std::vector<std::string>& ignored_flags() const { return ignored_flags_; }

  // The names of this user's shortcuts to the result.
  std::string digest_of_module(std::string_view module) const;
  std::string digest_of_alias(std::string_view alias) const;

  JobSpec job_spec(std::string module, std::optional<std::string> digest) const;

 private:
  std::string digest(std::string_view module, int64_t user) const;
  Sha256& add_compiler(Sha256& digest, int64_t user) const;

  JobSpec common_;
  std::string compiler_;
  std::vector<std::string> ignored_flags_;
};

/// A request that asks for a signature leaves a second shortcut, which has this name and holds the
/// signature as its note. The entry cannot hold it, since modules that share a key differ in it.
std::string digest_of_signature(std::string_view request_digest);

}  // namespace hlod::daemon
