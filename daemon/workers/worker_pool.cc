#include "daemon/workers/worker_pool.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/log.h"
#include "support/process/spawn.h"

namespace hlod::daemon {
namespace {

constexpr int kMostFailedStarts = 3;
constexpr std::chrono::milliseconds kLeastTimeBetweenStarts{100};
constexpr double kGreetingSeconds = 30;
constexpr std::chrono::seconds kLongestIdleSpare{5};
constexpr std::chrono::milliseconds kSpareCheckInterval{100};

Descriptor open_program(const std::filesystem::path& program) {
  Descriptor file(::open(program.c_str(), O_PATH | O_CLOEXEC));
  if (!file) fail(Fault::environment, "cannot open {}: {}", program.string(), describe_errno());
  return file;
}

std::optional<WorkerPool::Compiler> await_greeting(WorkerProcess& worker) try {
  const Caller patience(kGreetingSeconds);
  Frame hello = worker.channel().receive([&] { patience.check(); });
  return WorkerPool::Compiler{std::move(hello.head), std::move(hello.body)};
} catch (const std::exception&) {
  worker.kill();
  return std::nullopt;
}

}  // namespace

WorkerPool::Lease::~Lease() {
  if (!worker_) return;
  worker_->kill();
  const std::lock_guard lock(pool_.mutex_);
  --pool_.demand_;
}

void WorkerPool::Lease::release() {
  const auto worker = std::exchange(worker_, nullptr);
  const std::lock_guard lock(pool_.mutex_);
  --pool_.demand_;
  const auto member = std::ranges::find(pool_.members_, worker, &Member::process);
  if (member != pool_.members_.end()) pool_.make_idle(*member);  // Otherwise it has died.
}

WorkerPool::WorkerPool(const std::filesystem::path& program, int size, Role role)
    : program_(open_program(program)), size_(size), role_(role) {
  try {
    for (int i = 0; i < size; ++i) add_supervisor();
    if (role == Role::runner) return;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return compiler_ || cannot_start_workers(); });
    if (!compiler_) {
      fail(Fault::environment, "{} does not start: {}", program.string(), start_failure_);
    }
  } catch (...) {
    close();
    throw;
  }
}

WorkerPool::~WorkerPool() { close(); }

void WorkerPool::close() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    for (const Member& member : members_) member.process->kill();
  }
  supervisors_wanted_.notify_all();
  for (std::thread& supervisor : supervisors_) supervisor.join();
}

std::vector<WorkerPool::WorkerState> WorkerPool::workers() {
  const std::lock_guard lock(mutex_);
  std::vector<WorkerState> states;
  states.reserve(members_.size());
  for (const Member& member : members_) {
    const bool busy = member.ready && std::ranges::count(idle_, member.process) == 0;
    states.push_back({member.process->pid(), member.ready, busy});
  }
  return states;
}

bool WorkerPool::is_working() {
  const std::lock_guard lock(mutex_);
  return !cannot_start_workers();
}

WorkerPool::Lease WorkerPool::acquire(const Caller& caller) {
  std::unique_lock lock(mutex_);
  try {
    if (++demand_ > std::ssize(supervisors_)) add_supervisor();
    if (demand_ > size_) supervisors_wanted_.notify_all();
    caller.wait(changed_, lock, [&] { return !idle_.empty() || cannot_start_workers(); });
    if (idle_.empty()) fail(Fault::environment, "no worker can be started: {}", start_failure_);
  } catch (...) {
    --demand_;
    throw;
  }
  Lease lease(*this, std::move(idle_.back()));
  idle_.pop_back();
  return lease;
}

void WorkerPool::make_idle(Member& member) {
  member.idle_since = std::chrono::steady_clock::now();
  idle_.insert(member.ready && !member.spare ? idle_.end() : idle_.begin(), member.process);
  member.ready = true;
  changed_.notify_all();
}

bool WorkerPool::cannot_start_workers() const {
  return failed_starts_ >= kMostFailedStarts && std::ranges::none_of(members_, &Member::ready);
}

void WorkerPool::add_supervisor() {
  supervisors_.emplace_back(&WorkerPool::supervise, this, static_cast<int>(supervisors_.size()));
}

void WorkerPool::supervise(int number) {
  std::unique_lock lock(mutex_);
  for (;;) {
    supervisors_wanted_.wait(lock, [&] { return closing_ || number < std::max(size_, demand_); });
    if (closing_) return;
    const auto started = std::chrono::steady_clock::now();
    lock.unlock();
    try {
      run_worker(number >= size_);
      lock.lock();
    } catch (const std::exception& error) {
      lock.lock();
      if (closing_) return;
      log(Severity::error, "a worker did not start: {}", error.what());
      start_failure_ = error.what();
      ++failed_starts_;
      changed_.notify_all();
    }
    const auto interval = kLeastTimeBetweenStarts * std::clamp(failed_starts_, 1, 50);
    supervisors_wanted_.wait_until(lock, started + interval, [&] { return closing_; });
  }
}

/// Starts one worker, and returns when it has exited. Throws if it never became ready.
void WorkerPool::run_worker(bool spare) {
  const auto worker = std::make_shared<WorkerProcess>(program_, role_);
  {
    const std::lock_guard lock(mutex_);
    members_.push_back({worker, spare});
    if (closing_) worker->kill();
  }
  const std::optional<Compiler> greeting = await_greeting(*worker);
  if (greeting) {
    const std::lock_guard lock(mutex_);
    if (!compiler_) compiler_ = greeting;
    failed_starts_ = 0;
    make_idle(*std::ranges::find(members_, worker, &Member::process));
  }
  if (spare) retire_when_idle(worker);

  worker->reap();
  const std::lock_guard lock(mutex_);
  members_.erase(std::ranges::find(members_, worker, &Member::process));
  std::erase(idle_, worker);
  const std::string ending = describe_exit(worker->wait_status());
  if (!greeting) fail(Fault::environment, "it {}", ending);
  if (!closing_ && !spare) log(Severity::info, "worker {} {}", worker->pid(), ending);
}

/// Returns when the worker has exited, or has been killed for being idle too long.
void WorkerPool::retire_when_idle(const std::shared_ptr<WorkerProcess>& worker) {
  std::unique_lock lock(mutex_);
  while (!closing_ && !worker->has_ended()) {
    const auto since = std::ranges::find(members_, worker, &Member::process)->idle_since;
    if (std::chrono::steady_clock::now() - since > kLongestIdleSpare && std::erase(idle_, worker)) {
      return worker->kill();
    }
    supervisors_wanted_.wait_for(lock, kSpareCheckInterval);
  }
}

}  // namespace hlod::daemon
