// Validates a compile request, and derives its digest and the specification of its job.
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
  /// The digest of the user, the module's exact bytes and the options. It is absent for no_cache,
  /// and the job then neither uses the cache nor joins other jobs.
  std::optional<std::string> digest;
  bool may_compile = true;

  // The external programs that the digest covers, as they were when the request arrived.
  Ptxas ptxas;
  const ExternalTarget* external = nullptr;
  std::string external_version;

  std::string external_key;
  std::string expected_key;  ///< May be empty.
};

/// A request's options, validated, with defaults filled in, and with the compiler that they select.
class ResolvedOptions {
 public:
  /// Throws if they make no sense. Those of hlod's own compiler are checked by a worker.
  ResolvedOptions(const v1::CompileRequest& request, const Peer& client, Targets& targets,
                  const WorkerPool::Compiler& own_compiler);

  const std::vector<std::string>& ignored_flags() const { return ignored_flags_; }

  // These return the digests under which this user's shortcuts to the result are stored.
  std::string digest_of_module(std::string_view module) const;
  std::string digest_of_alias(std::string_view alias) const;
  /// Returns the claim that a request with this `module_digest` makes: see Claims.
  std::string claim_of(std::string_view module_digest) const;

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
