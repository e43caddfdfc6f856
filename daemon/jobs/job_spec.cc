#include "daemon/jobs/job_spec.h"

#include <algorithm>
#include <cmath>

#include "proto/fixed.h"
#include "proto/protocol.h"
#include "support/blocking.h"

namespace hlod::daemon {
namespace {

constexpr int64_t kAnyUser = -1;
constexpr size_t kLargestAliasNote = 16 << 20;

bool describes(const v1::CompileRequest& request) {
  return !request.describe_with_signature().empty();
}

void check(const v1::CompileRequest& request) {
  if (request.revision() > protocol::kRevision) {
    fail(Fault::environment,
         "this client is version {:.40} and the daemon is version {}, which is too old for the "
         "request: upgrade and restart the daemon",
         request.client_version(), HLOD_VERSION);
  }
  const double deadline = request.deadline_seconds();
  if (std::isnan(deadline) || deadline < 0) {
    fail(Fault::usage, "a deadline of {} seconds makes no sense", deadline);
  }
  if (!v1::CompileRequest::OnMiss_IsValid(request.on_miss())) {
    fail(Fault::usage, "on_miss cannot be {}", static_cast<int>(request.on_miss()));
  }
  if (request.no_cache() && request.on_miss() == v1::CompileRequest::FAIL) {
    fail(Fault::usage, "strict mode answers only from the cache, and this request may not use it");
  }
  if (request.with_signature() && protocol::names_only_an_alias(request)) {
    fail(Fault::usage, "a signature describes a module's bytes, so an alias alone cannot give one");
  }
  if (describes(request) &&
      (request.module().empty() || request.on_miss() == v1::CompileRequest::FAIL)) {
    fail(Fault::usage, "a description needs an executable in `module`, and cannot be strict");
  }
  if (!request.module_digest().empty() && (request.no_cache() || describes(request))) {
    fail(Fault::usage, "a module_digest is of no use to a request that rules out the cache");
  }
  if (request.alias_note().size() > kLargestAliasNote) {
    fail(Fault::usage, "an alias_note may have {} MiB at most", kLargestAliasNote >> 20);
  }
  protocol::check_module_size(request.module().size());
}

}  // namespace

ResolvedOptions::ResolvedOptions(const v1::CompileRequest& request, const Peer& client,
                                 Targets& targets, const WorkerPool::Compiler& own_compiler) {
  check(request);
  common_.level = parse_level(request.level());
  const Target target = parse_target(request.target());
  v1::CompileRequest& options = common_.options;
  options.set_level(to_string(common_.level));
  options.set_target(to_string(target));
  options.set_replicas(request.replicas());
  common_.client = client;
  common_.expected_key = request.expected_key();
  common_.may_compile = request.on_miss() == v1::CompileRequest::COMPILE && !describes(request);
  common_.external = targets.find(options.target());
  ignored_flags_.assign(request.flags().begin(), request.flags().end());

  if (!common_.external) {
    if (const auto* other = std::get_if<OtherTarget>(&target))
      reject_target(*other, targets.names());
    options.set_verify(request.verify());
    *options.mutable_fixed() = request.fixed();
    options.set_with_signature(request.with_signature());
    options.set_describe_with_signature(request.describe_with_signature());
    if (request.partitions() > 1) {
      options.set_partitions(request.partitions());
      *options.mutable_open_results() = request.open_results();
    }
    if (std::holds_alternative<CudaTarget>(target)) common_.ptxas = installed_ptxas();
    compiler_ = own_compiler.identity + own_compiler.host_target + common_.ptxas.version;
    return;
  }

  if (request.partitions() > 1 || request.with_signature() || describes(request)) {
    fail(Fault::usage,
         "hlod does not read modules for the external target {}, so it can give "
         "neither partitions nor a signature nor a description",
         common_.external->name);
  }
  if (!request.fixed().empty()) {
    fail(Fault::usage, "the external target {} takes no fixed arguments", common_.external->name);
  }
  if (common_.level == Level::automatic) {
    common_.level = kDefaultLevel;
    options.set_level(to_string(common_.level));
  }
  about_to_block();  // The compiler may have to be asked for its version.
  options.set_replicas(std::max(request.replicas(), 1U));
  SplitFlags flags = split_flags(*common_.external, ignored_flags_);
  options.mutable_flags()->Add(flags.allowed.begin(), flags.allowed.end());
  ignored_flags_ = std::move(flags.ignored);
  Sha256 compiler;
  for (const std::string& word : common_.external->command) compiler.field("word", word);
  for (const std::string& variable : environment_of(*common_.external, "{folder}")) {
    compiler.field("variable", variable);
  }
  common_.external_version = targets.version(*common_.external);
  compiler_ = compiler.field("version", common_.external_version).hex();
}

std::string ResolvedOptions::digest_of_module(std::string_view module) const {
  std::string plain = digest(module, common_.client.uid);
  // The expected key is hashed too, so that a request with a wrong one cannot fail those with the
  // right one.
  if (common_.expected_key.empty()) return plain;
  return Sha256().field("request", plain).field("expects", common_.expected_key).hex();
}

std::string ResolvedOptions::digest_of_alias(std::string_view alias) const {
  Sha256 digest;
  return add_compiler(digest, common_.client.uid).field("alias", alias).hex();
}

std::string ResolvedOptions::claim_of(std::string_view module_digest) const {
  // Claims have a table of their own, so they cannot be mistaken for requests.
  return digest_of_module(module_digest);
}

std::string digest_of_signature(std::string_view request_digest) {
  return Sha256().field("signature of", request_digest).hex();
}

JobSpec ResolvedOptions::job_spec(std::string module, std::optional<std::string> digest) const {
  JobSpec spec = common_;
  spec.module = std::move(module);
  spec.digest = std::move(digest);
  // An external compiler may depend on what the canonical module drops, so its key covers every
  // byte.
  if (spec.external) spec.external_key = this->digest(spec.module, kAnyUser);
  return spec;
}

std::string ResolvedOptions::digest(std::string_view module, int64_t user) const {
  Sha256 digest;
  add_compiler(digest, user);
  const v1::CompileRequest& options = common_.options;
  if (options.with_signature()) digest.field("with signature", 1);
  if (options.partitions() > 1) {
    const std::string open(options.open_results().begin(), options.open_results().end());
    digest.field("partitions", options.partitions()).field("open results", open);
  }
  return digest.field("level", common_.options.level())
      .field("replicas", common_.options.replicas())
      .field("module", module)
      .hex();
}

Sha256& ResolvedOptions::add_compiler(Sha256& digest, int64_t user) const {
  digest.field("request to", compiler_).field("from", user).field("for", common_.options.target());
  digest.field("verify", int64_t{common_.options.verify()});
  if (const auto& fixed = common_.options.fixed(); !fixed.empty()) {
    digest.field("fixed", fixed_to_string({fixed.data(), static_cast<size_t>(fixed.size())}));
  }
  for (const std::string& flag : common_.options.flags()) digest.field("flag", flag);
  return digest;
}

}  // namespace hlod::daemon
