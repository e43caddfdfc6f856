#include "daemon/jobs/job.h"

#include <exception>

#include "daemon/jobs/kernels.h"
#include "daemon/log.h"
#include "daemon/workers/crashes.h"
#include "daemon/workers/memory.h"
#include "proto/protocol.h"

namespace hlod::daemon {
namespace {

// One crash may not be the module's fault, and a SIGKILL seldom is.
constexpr int kMostCrashes = 2;
constexpr int kMostKills = 3;

/// This is a few thousand instructions, which compile in tens of milliseconds.
constexpr size_t kLargestSmallModule = 256 << 10;

std::atomic<uint64_t> last_id;

/// A job that may not compile is listed under other names, so that it neither waits for a compile
/// nor is mistaken for one.
std::string name_in_table(const std::string& name, bool may_compile) {
  return may_compile ? name : "look up " + name;
}

Scheduler::Size size_of(const JobSpec& spec) {
  if (spec.external) return Scheduler::Size::large;
  if (spec.module.size() <= kLargestSmallModule) return Scheduler::Size::small;
  return spec.level == Level::eager ? Scheduler::Size::large_but_eager : Scheduler::Size::large;
}

}  // namespace

std::shared_ptr<Job> JobTable::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(name);
  return found == jobs_.end() ? nullptr : found->second.lock();
}

std::shared_ptr<Job> JobTable::claim(const std::string& name, const std::shared_ptr<Job>& job) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<Job>& holder = jobs_[name];
  if (auto earlier = holder.lock()) return earlier;
  holder = job;
  return job;
}

void JobTable::erase_if_ended(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = jobs_.find(name);
  if (found != jobs_.end() && found->second.expired()) jobs_.erase(found);
}

std::shared_ptr<Job> Job::find(const JobContext& context, const std::string& digest,
                               bool may_compile) {
  return context.job_table.find(name_in_table(digest, may_compile));
}

std::shared_ptr<Job> Job::share(const JobContext& context, JobSpec spec) {
  const std::string name = name_in_table(spec.digest.value(), spec.may_compile);
  return context.job_table.claim(name, std::make_shared<Job>(context, std::move(spec)));
}

Job::Job(const JobContext& context, JobSpec spec)
    : context_(context), spec_(std::move(spec)), id_(++last_id) {}

Job::~Job() {
  if (!spec_.digest) return;
  context_.job_table.erase_if_ended(name_in_table(*spec_.digest, spec_.may_compile));
  context_.job_table.erase_if_ended(name_in_table(identity_.key(), spec_.may_compile));
}

Answer Job::await(const Caller& caller) {
  std::unique_lock lock(mutex_);
  while (driven_) {
    // Each caller owns the job. If a crowd of them woke often, the compile would go slower.
    const auto interval = Caller::kCheckInterval * (1 + weak_from_this().use_count() / 32);
    caller.wait(
        undriven_, lock, [&] { return !driven_; },
        std::min(interval, Caller::kLongestCheckInterval));
    if (answer_ || failure_) break;
    // The driver gave up. If this caller was cancelled with it, it must not start the work again.
    lock.unlock();
    caller.check();
    lock.lock();
  }
  if (failure_) protocol::raise(*failure_);
  if (answer_) {
    Answer shared = *answer_;
    if (shared.source == Answer::miss || shared.source == Answer::remote) {
      shared.source = Answer::joined;
    }
    return shared;
  }

  driven_ = true;
  lock.unlock();
  std::exception_ptr thrown;
  try {
    answer_ = drive(caller);
    // Wherever the executable came from, the signature is that of this job's own module.
    if (spec_.digest) answer_->details.set_signature(identity_.signature());
  } catch (const CallerGaveUp&) {
    thrown = std::current_exception();
  } catch (const std::exception& error) {
    thrown = std::current_exception();
    failure_ = protocol::failure_from(error);
  }
  remember();
  // The next driver can collect a compile that has started, but cannot finish sending a module.
  if (answer_ || failure_ || !compiling_) release_worker();
  lock.lock();
  driven_ = false;
  undriven_.notify_all();
  if (thrown) std::rethrow_exception(thrown);
  return *answer_;
}

Answer Job::drive(const Caller& caller) {
  for (;;) {
    try {
      if (compiling_) return collect(caller);
      const auto answer = stage_.leader      ? follow_leader(caller)
                          : stage_.forwarded ? await_fleet(caller)
                          : spec_.external   ? start_external(caller)
                                             : start(caller);
      if (answer) return *answer;
    } catch (const Crash& crash) {
      handle_crash(crash);
    }
  }
}

/// Returns the answer if the key is cached. Otherwise it leaves the job waiting for a leader, for
/// the fleet, or for its worker's compile.
std::optional<Answer> Job::start(const Caller& caller) {
  take_worker(caller);
  v1::CompileRequest options = spec_.options;
  if (!spec_.may_compile) options.set_on_miss(v1::CompileRequest::REPORT);
  session_->send(spec_.digest ? Frame::identify : Frame::compile, options.SerializeAsString(),
                 spec_.module, caller);
  if (spec_.digest) {
    set_identity(await_worker(caller).head);
    auto found = look_up(caller);
    if (found || stage_.leader) {
      // The worker is not needed any more, so a crash does not matter.
      try {
        session_->send(Frame::drop, {}, {}, caller);
      } catch (const Crash&) {
      }
      release_worker();
      return found;
    }
    const bool forwards = decide_to_forward();
    session_->send(spec_.may_compile && !forwards ? Frame::proceed : Frame::explain, {},
                   context_.nearest_entries.find(shortcut()), caller);
    if (forwards) {
      details_.ParseFromString(session_->receive(caller).head);
      return forward();
    }
  }
  compiling_ = true;
  return std::nullopt;
}

/// Like `start`, for an external target, whose key is known without a worker.
std::optional<Answer> Job::start_external(const Caller& caller) {
  identity_.set_key(spec_.external_key);
  if (spec_.digest) {
    if (auto found = look_up(caller); found || stage_.leader) return found;
  }
  if (!spec_.may_compile) return Answer{Answer::absent};
  if (decide_to_forward()) return forward();

  worker::ExternalJob job;
  job.mutable_command()->Add(spec_.external->command.begin(), spec_.external->command.end());
  job.set_level(spec_.options.level());
  *job.mutable_flags() = spec_.options.flags();
  take_worker(caller);
  job.set_folder(session_->make_folder());
  for (std::string& variable : environment_of(*spec_.external, job.folder())) {
    job.add_environment(std::move(variable));
  }
  session_->worker()->progress_page().set("external", 0);
  session_->send(Frame::external, job.SerializeAsString(), spec_.module, caller);
  compiling_ = true;
  return std::nullopt;
}

/// Returns the answer if the local or remote cache has the key. If another job has that key, it
/// becomes the leader.
std::optional<Answer> Job::look_up(const Caller& caller) {
  const std::string& key = identity_.key();
  if (!spec_.expected_key.empty() && spec_.expected_key != key) {
    fail(Fault::usage, "the module's key is {:.12} here, and not {:.12}: the compilers differ", key,
         spec_.expected_key);
  }
  // The table is checked before the cache, because a job enters the cache before it leaves the
  // table. In the other order, a job that ends in between would be missed.
  auto first = context_.job_table.claim(name_in_table(key, spec_.may_compile), shared_from_this());
  if (first.get() != this && may_follow_) {
    enter({.key = key, .leader = std::move(first)});
    return std::nullopt;
  }
  enter({.key = key, .worker = stage_.worker});
  if (auto stored = context_.cache.find_key(key)) return Answer{Answer::hit, std::move(stored)};
  if (!context_.remote || remote_has_missed_) return std::nullopt;

  enter({.downloading = true, .key = key});
  auto fetched = context_.remote->fetch(key, [&] { caller.check(); });
  enter({.key = key, .worker = session_ ? session_->worker() : nullptr});
  remote_has_missed_ = !fetched;
  if (!fetched) return std::nullopt;
  context_.cache.put(fetched);
  return Answer{Answer::remote, std::move(fetched)};
}

/// A leader's messages use the names in its own module, which may be another user's. So this job
/// takes only its artifact, and if the leader fails, this job compiles by itself.
std::optional<Answer> Job::follow_leader(const Caller& caller) {
  try {
    const Answer answer = stage_.leader->await(caller);
    if (answer.artifact) return Answer{answer.source, answer.artifact};
  } catch (const CallerGaveUp&) {
    throw;
  } catch (const Error&) {
  }
  may_follow_ = false;
  enter({.key = identity_.key()});
  return std::nullopt;
}

/// Serves the worker's requests for kernels and for ptxas, until the worker sends its answer.
Frame Job::await_worker(const Caller& caller) {
  for (;;) {
    if (assembly_) {
      while (const auto cubin = assembly_->next([&] { caller.check(); })) {
        reply_to_worker(Frame::assembled, *cubin, caller);
      }
      assembly_.reset();
    }
    Frame frame = session_->receive(caller);
    switch (frame.kind) {
      case Frame::keep_kernels: keep_kernels(context_.cache, frame.head); break;
      case Frame::find_kernels:
        reply_to_worker(Frame::found_kernels,
                        find_kernels(context_.cache, context_.counters, frame.head), caller);
        break;
      case Frame::find_assembler:
        reply_to_worker(Frame::found_assembler, spec_.ptxas.version, caller);
        break;
      case Frame::assemble: assembly_.emplace(spec_.ptxas, frame.head); break;
      default: return frame;
    }
  }
}

void Job::reply_to_worker(Frame::Kind kind, std::string_view head, const Caller& caller) {
  // No other caller could finish a half-sent reply.
  const bool was_compiling = std::exchange(compiling_, false);
  session_->send(kind, head, {}, caller);
  compiling_ = was_compiling;
}

/// Level eager is never forwarded, since it compiles faster than a round trip to the fleet.
bool Job::decide_to_forward() {
  if (!context_.fleet || !may_forward_ || !spec_.digest || !spec_.may_compile) return false;
  if (identity_.level() == name(Level::eager)) return false;
  may_forward_ = context_.fleet->channel() != nullptr;
  if (!may_forward_) ++context_.counters.fleet_fallbacks;
  return may_forward_;
}

std::nullopt_t Job::forward() {
  release_worker();
  enter({.key = identity_.key(),
         .forwarded = std::make_shared<ForwardedCompile>(*context_.fleet, spec_, identity_)});
  return std::nullopt;
}

std::optional<Answer> Job::await_fleet(const Caller& caller) {
  std::optional<Answer> answer = stage_.forwarded->await(caller);
  may_forward_ = false;
  enter({.key = identity_.key()});
  ++(answer ? context_.counters.forwarded : context_.counters.fleet_fallbacks);
  if (!answer) return std::nullopt;
  answer->details.MergeFrom(details_);
  context_.cache.put(answer->artifact);
  return answer;
}

Answer Job::collect(const Caller& caller) {
  Frame done = await_worker(caller);
  release_worker();
  std::string().swap(spec_.module);
  v1::CompileResponse response;
  response.ParseFromString(done.head);
  if (!spec_.may_compile) return {Answer::absent, nullptr, std::move(response)};
  if (spec_.external) {
    if (context_.targets.version(*spec_.external) != spec_.external_version) {
      throw protocol::Unavailable(fmt::format(
          "the compiler of target {} was replaced while it ran: try again", spec_.external->name));
    }
    response.set_key(spec_.external_key);
    response.set_target(spec_.external->name);
    response.set_replicas(spec_.options.replicas());
  }
  context_.counters.compile_seconds.record(response.compile_ms() / 1e3);
  Answer answer = answer_from(std::move(response), std::move(done.body));
  ++context_.counters.compiles;
  if (spec_.digest) context_.cache.put(answer.artifact);
  if (spec_.digest && context_.remote) context_.remote->upload(answer.artifact);
  return answer;
}

cache::Shortcut Job::shortcut() const {
  return {.key = identity_.key(),
          .owner = spec_.client.uid,
          .name = identity_.name(),
          .family = identity_.family(),
          .note = identity_.note()};
}

/// Stores a shortcut, or the failure. Only a refusal by hlod's own compiler is stored, since no
/// other failure is sure to recur.
void Job::remember() {
  if (!spec_.digest) return;
  if (answer_ && answer_->artifact) {
    if (spec_.options.with_signature()) {
      context_.cache.put_shortcut(
          digest_of_signature(*spec_.digest),
          {.key = identity_.key(), .owner = spec_.client.uid, .note = identity_.signature()});
    }
    cache::Shortcut made = shortcut();
    context_.nearest_entries.add(made);
    context_.cache.put_shortcut(*spec_.digest, std::move(made));
  } else if (failure_ && failure_->kind() == v1::Failure::REFUSED && !spec_.external) {
    context_.cache.put_failure(*spec_.digest, failure_->message());
  }
}

void Job::handle_crash(const Crash& crash) {
  release_worker();
  ++context_.counters.worker_crashes;
  log(Severity::warning, "job {}: {}", id_, crash.what());
  if (++crashes_ < (crash.was_killed ? kMostKills : kMostCrashes)) return;
  const char* cause = crash.was_killed
                          ? "The kernel does that when the machine or the cgroup is out of memory: "
                            "free some, or run fewer workers"
                          : "That is a bug in hlod; level eager may get round it";
  const std::string saved = spec_.digest
                                ? save_crashed_module(context_.config.cache_dir, spec_.module)
                                : "The module is not saved, since the request ruled out the cache";
  fail(Fault::environment, "{} (tried {} times). {}. {}", crash.what(), crashes_, cause, saved);
}

void Job::take_worker(const Caller& caller) {
  session_.emplace(context_.scheduler, spec_.external ? context_.runners : context_.workers,
                   spec_.client, size_of(spec_), context_.memory, caller);
  enter({.key = identity_.key(), .worker = session_->worker()});
}

void Job::release_worker() {
  if (!session_) return;
  enter({.key = identity_.key(), .leader = stage_.leader});
  assembly_.reset();
  session_.reset();
  compiling_ = false;
}

void Job::set_identity(const std::string& serialized) {
  worker::Identity identity;
  identity.ParseFromString(serialized);
  const std::lock_guard lock(mutex_);
  identity_.Swap(&identity);
}

void Job::enter(Stage stage) {
  const std::lock_guard lock(mutex_);
  std::swap(stage_, stage);  // The old stage, with any leader, is destroyed after unlocking.
}

v1::Job Job::report() const {
  std::unique_lock lock(mutex_);
  const Stage stage = stage_;
  const std::string module_name = identity_.name();
  const std::string level = identity_.level().empty() ? spec_.options.level() : identity_.level();
  lock.unlock();

  v1::Job report;
  if (stage.leader) {
    report = stage.leader->report();
  } else if (stage.forwarded) {
    report.set_phase("pool");
    report.set_fraction(stage.forwarded->fraction());
  } else if (stage.worker) {
    const WorkerProgress progress = stage.worker->progress_page().read();
    report.set_phase(progress.phase);
    report.set_fraction(progress.fraction);
    report.set_worker_pid(stage.worker->pid());
    report.set_worker_memory_bytes(memory_of_process(stage.worker->pid()));
  } else {
    report.set_phase(stage.downloading ? "download" : "queued");
  }
  report.set_id(id_);
  report.set_key(stage.key);
  report.set_label(module_name);
  report.set_level(level);
  report.set_target(spec_.options.target());
  report.set_uid(spec_.client.uid);
  report.set_elapsed_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - created_).count());
  return report;
}

}  // namespace hlod::daemon
