#include "daemon/jobs/job_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "proto/protocol.h"

namespace hlod::daemon {
namespace {

constexpr int64_t kAnyUser = -1;
constexpr size_t kLargestAliasNote = 16 << 20;
constexpr auto kExternalLevels = std::to_array<std::string_view>({"eager", "1", "2", "3"});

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
  if (!request.stored_key().empty() && !request.module().empty()) {
    fail(Fault::usage, "a request takes a module or a stored_key, not both");
  }
  if (request.alias_note().size() > kLargestAliasNote) {
    fail(Fault::usage, "an alias_note may have {} MiB at most", kLargestAliasNote >> 20);
  }
  protocol::check_module_size(request.module().size());
}

bool is_own(std::string_view target) {
  return std::ranges::count(kOwnTargets, target.substr(0, target.find(':'))) > 0;
}

}  // namespace

Terms::Terms(const v1::CompileRequest& request, const Peer& client, Targets& targets,
             const WorkerPool::Compiler& own_compiler) {
  check(request);
  const std::string& level = request.level();
  v1::CompileRequest& options = blank_.options;
  options.set_level(level.empty() ? "2" : level == "0" ? "eager" : level);
  options.set_target(request.target().empty() ? "cpu" : request.target());
  options.set_replicas(request.replicas());
  blank_.client = client;
  blank_.expected_key = request.expected_key();
  blank_.may_compile = request.on_miss() == v1::CompileRequest::COMPILE;
  blank_.external = targets.find(options.target());
  ignored_flags_.assign(request.flags().begin(), request.flags().end());

  if (!blank_.external) {
    // A worker would list only its own.
    if (!is_own(options.target()) && !targets.names().empty()) {
      fail(Fault::usage, "there is no target '{:.100}'; the targets are {}, {}", options.target(),
           fmt::join(kOwnTargets, ", "), fmt::join(targets.names(), ", "));
    }
    options.set_verify(request.verify());
    if (options.target().starts_with("cuda")) blank_.ptxas = installed_ptxas();
    compiler_ = own_compiler.identity + own_compiler.host_target + blank_.ptxas.version;
    return;
  }

  if (std::ranges::count(kExternalLevels, options.level()) == 0) {
    fail(Fault::usage, "there is no level '{:.100}'; the levels are eager (or 0), 1, 2 and 3",
         level);
  }
  options.set_replicas(std::max(request.replicas(), 1U));
  SplitFlags flags = split_flags(*blank_.external, ignored_flags_);
  options.mutable_flags()->Add(flags.allowed.begin(), flags.allowed.end());
  ignored_flags_ = std::move(flags.ignored);
  Sha256 compiler;
  for (const std::string& word : blank_.external->command) compiler.field("word", word);
  for (const std::string& variable : environment_of(*blank_.external, "{folder}")) {
    compiler.field("variable", variable);
  }
  blank_.external_version = targets.version(*blank_.external);
  compiler_ = compiler.field("version", blank_.external_version).hex();
}

std::string Terms::digest_of_module(std::string_view module) const {
  std::string plain = digest(module, blank_.client.uid);
  // A request that expects a wrong key must not fail those that expect the right one.
  if (blank_.expected_key.empty()) return plain;
  return Sha256().field("request", plain).field("expects", blank_.expected_key).hex();
}

std::string Terms::digest_of_alias(std::string_view alias) const {
  Sha256 digest;
  return add_compiler(digest, blank_.client.uid).field("alias", alias).hex();
}

Order Terms::order(std::string module, std::optional<std::string> digest) const {
  Order order = blank_;
  order.module = std::move(module);
  order.digest = std::move(digest);
  // Another compiler may read what the canonical module drops, so its key covers every byte.
  if (order.external) order.external_key = this->digest(order.module, kAnyUser);
  return order;
}

std::string Terms::digest(std::string_view module, int64_t user) const {
  Sha256 digest;
  return add_compiler(digest, user)
      .field("level", blank_.options.level())
      .field("replicas", blank_.options.replicas())
      .field("module", module)
      .hex();
}

Sha256& Terms::add_compiler(Sha256& digest, int64_t user) const {
  digest.field("request to", compiler_).field("from", user).field("for", blank_.options.target());
  digest.field("verify", int64_t{blank_.options.verify()});
  for (const std::string& flag : blank_.options.flags()) digest.field("flag", flag);
  return digest;
}

}  // namespace hlod::daemon
