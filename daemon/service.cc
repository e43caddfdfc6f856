#include "daemon/service.h"

#include <algorithm>

#include "daemon/log.h"
#include "proto/hlox.h"
#include "proto/protocol.h"
#include "support/blocking.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{200};
constexpr size_t kPageSize = 1000;

[[noreturn]] void refuse_strictly(const v1::CompileResponse& miss) {
  const v1::Recompile& why = miss.recompile();
  refuse("the module is not in the cache, and strict mode compiles nothing: see hloc precompile{}",
         why.reason().empty()
             ? ""
             : fmt::format(". The nearest entry is {:.12}: {}", why.earlier_key(), why.reason()));
}

std::unique_ptr<cache::Remote> open_remote(const std::string& url) {
  if (url.empty()) return nullptr;
  return std::make_unique<cache::Remote>(
      url, [](std::string_view problem) { log(Severity::warning, "{}", problem); });
}

void add_remote(const cache::Remote::State& state, v1::StatusResponse& status) {
  v1::StatusResponse::Remote& remote = *status.mutable_remote();
  remote.set_url(as_utf8(state.url));
  remote.set_problem(as_utf8(state.problem));
  remote.set_read_only(state.read_only);
  remote.set_pending_uploads(state.pending_uploads);
  status.mutable_counters()->insert({{"remote_uploads", state.uploads},
                                     {"remote_dropped_uploads", state.dropped_uploads},
                                     {"remote_errors", state.errors},
                                     {"remote_rejected", state.rejected},
                                     {"remote_skipped", state.skipped}});
}

void add_fleet(const FleetConfig& config, FleetLink* link, v1::StatusResponse::Fleet& fleet) {
  if (config.listen) fleet.set_listen(config.listen->text());
  if (config.forward_to) fleet.set_pool(config.forward_to->text());
  if (link) fleet.set_pool_problem(link->problem());
  fleet.set_certificate_seconds_left(config.certificate_seconds_left());
}

}  // namespace

class Service::Activity {
 public:
  explicit Activity(Service& service) : service_(service) { ++service_.active_; }
  Activity(const Activity&) = delete;
  ~Activity() {
    const auto now = Clock::now();
    service_.counters_.request_seconds.record(std::chrono::duration<double>(now - start_).count());
    service_.last_active_ = now;
    --service_.active_;
  }

 private:
  Service& service_;
  const Clock::time_point start_ = Clock::now();
};

Service::Service(const Config& config, std::function<void()> request_stop)
    : config_(config),
      request_stop_(std::move(request_stop)),
      cache_(
          config.cache_dir, config.cache_size_bytes,
          [this](std::string_view problem) {
            // A full disk fails every write, so after a while only some are logged.
            const uint64_t count = ++counters_.cache_errors;
            if (count <= 100 || count % 1000 == 0) log(Severity::warning, "{}", problem);
          },
          // Without a remote cache, no signer is trusted, and no signature is required.
          [this](const std::string& origin) {
            return remote_ ? remote_->trusts(origin) : origin == cache::kUnsignedOrigin;
          }),
      remote_(open_remote(config.remote_cache)),
      targets_(config.targets),
      scheduler_(config.workers, config.queue_limit),
      workers_(config.worker_program, config.workers),
      runners_(config.worker_program, config.targets.empty() ? 0 : 1, Role::runner),
      fleet_link_(config.fleet.forward_to
                      ? std::make_unique<FleetLink>(config.fleet, workers_.compiler().identity)
                      : nullptr) {
  last_active_ = Clock::now();
}

Answer Service::compile(v1::CompileRequest&& request, const CallContext& context) {
  const Activity activity(*this);
  ++counters_.requests;
  try {
    if (!request.stored_key().empty()) fill_from_entry(request, context.peer);
    const ResolvedOptions resolved(request, context.peer, targets_, workers_.compiler());
    Answer found = protocol::names_only_an_alias(request)
                       ? find_alias(request, resolved)
                       : find_or_compile(request, resolved, context);
    if (found.source == Answer::absent && request.on_miss() == v1::CompileRequest::FAIL) {
      refuse_strictly(found.details);
    }
    for (const std::string& flag : resolved.ignored_flags()) found.details.add_ignored_flags(flag);

    if (found.source == Answer::hit) ++counters_.hits;
    if (found.source == Answer::remote) ++counters_.remote_hits;
    if (found.source == Answer::joined) ++counters_.joined;
    if (found.artifact) {
      const cache::Summary& summary = found.artifact->summary;
      log(Severity::debug, "{} {:.12} at level {} for {}", name(found.source), summary.key,
          summary.level, summary.target);
    }
    return found;
  } catch (const protocol::Busy&) {
    ++counters_.turned_away;
    throw;
  } catch (const std::exception& error) {
    ++counters_.failures;
    if (interrupted_) throw protocol::Unavailable("the daemon is stopping");
    // The message may quote the module, and the log is stored in the cache's directory.
    log(Severity::info, "a request failed: {:.1000}",
        request.no_cache() ? "it ruled out the cache, so the reason is not kept" : error.what());
    throw;
  }
}

Answer Service::find_alias(const v1::CompileRequest& request, const ResolvedOptions& resolved) {
  if (request.no_cache()) return {Answer::absent};
  auto shortcut = cache_.find_shortcut(resolved.digest_of_alias(request.alias()));
  Answer found{Answer::hit, shortcut ? cache_.find_key(shortcut->key) : nullptr};
  if (!found.artifact) return {Answer::absent};
  found.details.set_alias_note(std::move(shortcut->note));
  return found;
}

/// Without a stored signature this finds nothing, so that a worker reads the module and gives one.
Answer Service::find_with_signature(const std::string& digest) {
  auto shortcut = cache_.find_shortcut(digest_of_signature(digest));
  if (!shortcut) return {Answer::absent};
  Answer found{Answer::hit, cache_.find_key(shortcut->key)};
  found.details.set_signature(std::move(shortcut->note));
  return found;
}

Service::Found Service::find_request(const std::string& digest, const v1::CompileRequest& request) {
  Answer found = request.with_signature() ? find_with_signature(digest)
                                          : Answer{Answer::hit, cache_.find_request(digest)};
  if (found.artifact) return {std::move(found)};
  if (const auto refusal = cache_.find_failure(digest)) throw Error(Fault::refused, *refusal);
  return {.job = Job::find(job_context_, digest, request.on_miss() == v1::CompileRequest::COMPILE)};
}

Service::Found Service::find_or_start(std::string module, const v1::CompileRequest& request,
                                      const ResolvedOptions& resolved) {
  const std::string digest = resolved.digest_of_module(module);
  Found found = find_request(digest, request);
  if (!found) found.job = Job::share(job_context_, resolved.job_spec(std::move(module), digest));
  if (!request.module_digest().empty()) {
    claims_.add(resolved.claim_of(request.module_digest()), digest);
  }
  return found;
}

/// Of all the callers who make one claim at once, only one is asked for the module.
Service::Found Service::find_claim(const v1::CompileRequest& request,
                                   const ResolvedOptions& resolved, const CallContext& context) {
  const std::string claim = resolved.claim_of(request.module_digest());
  const auto look = [&] {
    const std::optional<std::string> digest = claims_.find(claim);
    return digest ? find_request(*digest, request) : Found();
  };
  for (const Caller caller(request.deadline_seconds(), [&] { check_caller(context); });;) {
    if (Found found = look(); found || !context.fetch_module) return found;
    about_to_block();
    if (const Claims::Turn turn(claims_, claim, caller); turn) {
      if (Found found = look()) return found;  // The last turn may have ended just now.
      std::string module = context.fetch_module();
      protocol::check_module_size(module.size());
      return find_or_start(std::move(module), request, resolved);
    }
  }
}

Answer Service::find_or_compile(v1::CompileRequest& request, const ResolvedOptions& resolved,
                                const CallContext& context) {
  std::string module = std::move(*request.mutable_module());
  const bool describes = !request.describe_with_signature().empty();
  if (request.no_cache() || describes) {
    if (request.on_miss() != v1::CompileRequest::COMPILE && !describes) return {Answer::absent};
    return await(
        std::make_shared<Job>(job_context_, resolved.job_spec(std::move(module), std::nullopt)),
        request, context);
  }

  auto [found, job] = module.empty() && !request.module_digest().empty()
                          ? find_claim(request, resolved, context)
                          : find_or_start(std::move(module), request, resolved);
  if (!found.artifact && !job) return {Answer::unsent};
  if (job) found = await(std::move(job), request, context);
  if (found.artifact && !request.alias().empty()) {
    cache_.put_shortcut(resolved.digest_of_alias(request.alias()),
                        {.key = found.artifact->summary.key,
                         .owner = context.peer.uid,
                         .note = request.alias_note()});
  }
  return found;
}

void Service::fill_from_entry(v1::CompileRequest& request, const Peer& peer) {
  if (!request.module().empty() || !request.module_digest().empty()) {
    fail(Fault::usage, "a request takes a module or a stored_key, not both");
  }
  about_to_block();
  const std::string key = std::exchange(*request.mutable_stored_key(), {});
  const cache::ShortcutQuery theirs{
      .owner = peer.uid, .by = cache::ShortcutQuery::key, .value = key};
  const auto entry = cache_.shortcuts(theirs).empty() ? nullptr : cache_.peek_key(key);
  if (!entry) refuse("you have no entry {:.64}", key);
  if (!looks_like_hlox(entry->hlox)) {
    refuse("entry {:.12} is for the external target {}, and holds no module", key,
           entry->summary.target);
  }
  const HloxSections sections = read_hlox(entry->hlox);
  request.set_module(carried_module(sections));
  if (!request.fixed().empty()) return;
  for (const int position : fixed_arguments(sections)) request.add_fixed(position);
}

void Service::check_caller(const CallContext& context) const {
  if (interrupted_ || context.has_left()) throw CallerGaveUp("the caller left");
}

Answer Service::await(std::shared_ptr<Job> job, const v1::CompileRequest& request,
                      const CallContext& context) {
  about_to_block();
  const WaiterList::Waiter waiter(waiters_, std::move(job), request, context.peer);
  Clock::time_point next_report;
  const Caller caller(request.deadline_seconds(), [&] {
    if (waiter.is_cancelled())
      throw CallerGaveUp(fmt::format("job {} was cancelled", waiter.job().id()));
    check_caller(context);
    if (context.on_progress && Clock::now() >= next_report) {
      next_report = Clock::now() + kProgressInterval;
      context.on_progress(waiter.report());
    }
  });
  return waiter.job().await(caller);
}

v1::JobsResponse Service::jobs(const v1::JobsRequest& request, const Peer& peer) {
  return waiters_.jobs(peer, request.ticket());
}

v1::CancelResponse Service::cancel(const v1::CancelRequest& request, const Peer& peer) {
  if (!waiters_.cancel(peer, request.id())) {
    refuse("you have no job {}: it may have ended; see hloc jobs", request.id());
  }
  ++counters_.cancelled;
  return {};
}

v1::EntriesResponse Service::entries(const v1::EntriesRequest& request, const Peer& peer) {
  const std::string level = request.level().empty() ? "" : to_string(parse_level(request.level()));
  v1::EntriesResponse response;
  for (const auto& summary : cache_.entries_of(peer.uid, level, request.after_key(), kPageSize)) {
    v1::EntriesResponse::Entry& entry = *response.add_entries();
    entry.set_key(summary.key);
    entry.set_level(summary.level);
    entry.set_target(summary.target);
    entry.set_replicas(summary.replicas);
  }
  return response;
}

v1::StatusResponse Service::status(const v1::StatusRequest& /*request*/, const Peer& /*peer*/) {
  v1::StatusResponse response;
  response.set_pid(::getpid());
  response.set_uid(::geteuid());
  response.set_version(HLOD_VERSION);
  response.set_revision(protocol::kRevision);
  response.set_compiler(workers_.compiler().identity);
  response.add_targets(workers_.compiler().host_target);
  for (const std::string& target : targets_.names()) response.add_targets(target);
  response.set_endpoint(as_utf8(config_.endpoint));
  response.set_cache_dir(as_utf8(config_.cache_dir.native()));
  response.set_uptime_seconds(std::chrono::duration<double>(Clock::now() - started_).count());
  response.set_cache_problem(as_utf8(cache_.problem()));
  response.set_queued(scheduler_.queued());
  std::vector<WorkerPool::WorkerState> workers = workers_.workers();
  std::ranges::copy_if(runners_.workers(), std::back_inserter(workers),
                       &WorkerPool::WorkerState::busy);
  for (const auto [pid, ready, busy] : workers) {
    v1::StatusResponse::Worker* worker = response.add_workers();
    worker->set_pid(pid);
    worker->set_ready(ready);
    worker->set_busy(busy);
  }
  for (const CounterRow& row : kCounterRows) {
    (*response.mutable_counters())[std::string(row.name)] = counters_.*row.count;
  }
  if (remote_) add_remote(remote_->state(), response);
  if (fleet_link_ || config_.fleet.listen)
    add_fleet(config_.fleet, fleet_link_.get(), *response.mutable_fleet());
  return response;
}

v1::StopResponse Service::stop(const v1::StopRequest& /*request*/, const Peer& peer) {
  if (!peer.is_admin()) {
    throw protocol::Forbidden(
        fmt::format("only the daemon's owner (uid {}) or root may stop it", ::geteuid()));
  }
  request_stop_();
  return {};
}

std::chrono::duration<double> Service::idle_time() const {
  return active_ > 0 ? Clock::duration() : Clock::now() - last_active_.load();
}

}  // namespace hlod::daemon
