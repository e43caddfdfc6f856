#include "sdk/pjrt/dispatch/runners.h"

#include <pthread.h>

#include <cstdlib>
#include <deque>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

namespace hlod::pjrt {
namespace {

struct Started : Task {
  std::atomic<size_t> awaited;
};
using StartedTask = std::shared_ptr<Started>;

thread_local bool is_runner_thread = false;
/// While a runner finishes a task, this points to where it keeps its next. So a chain of tasks
/// stays on one thread, and wakes no other.
thread_local StartedTask* next_task = nullptr;

std::unique_ptr<Status> attempt(Task& task) try {
  const std::function<void()> work = std::exchange(task.work, nullptr);
  for (const Done& input : task.inputs) {
    if (const Status* failure = input->failure()) return std::make_unique<Status>(*failure);
  }
  work();
  return nullptr;
} catch (const std::exception&) {
  return std::unique_ptr<Status>(current_failure());
}

class Runners {
 public:
  /// It is never destroyed, since its threads outlive the process's statics.
  static Runners& instance() { return *current; }

  void add(const Done& done) {
    static const int exit_waits [[maybe_unused]] = std::atexit(await_tasks);
    const std::lock_guard lock(mutex_);
    unfinished_.insert(done);
  }

  std::set<Done> unfinished() {
    const std::lock_guard lock(mutex_);
    return unfinished_;
  }

  void post(StartedTask task) {
    if (next_task && !*next_task) {
      *next_task = std::move(task);
    } else if (!hand_to_idle(task)) {
      try {
        std::thread([this, task] { serve(task); }).detach();
      } catch (const std::system_error&) {
        carry_out(std::move(task));  // With no thread to be had, the task is merely synchronous.
      }
    }
  }

 private:
  static Runners* create() {
    pthread_atfork([] { current->mutex_.lock(); }, [] { current->mutex_.unlock(); },
                   [] {
                     for (const Done& done : current->unfinished_) done->orphan();
                     current = new Runners;
                   });
    return new Runners;
  }

  bool hand_to_idle(StartedTask& task) {
    std::unique_lock lock(mutex_);
    if (idle_ <= due_.size()) return false;
    due_.push_back(std::move(task));
    lock.unlock();
    has_due_.notify_one();
    return true;
  }

  [[noreturn]] void serve(StartedTask first) {
    pthread_setname_np(pthread_self(), "hlod-run");
    is_runner_thread = true;
    carry_out(std::move(first));
    while (true) carry_out(take());
  }

  StartedTask take() {
    std::unique_lock lock(mutex_);
    ++idle_;
    has_due_.wait(lock, [&] { return !due_.empty(); });
    --idle_;
    StartedTask task = std::move(due_.front());
    due_.pop_front();
    return task;
  }

  void carry_out(StartedTask next) {
    while (const StartedTask task = std::exchange(next, nullptr)) {
      std::unique_ptr<Status> failure = attempt(*task);
      StartedTask* const outer = std::exchange(next_task, &next);
      task->done->finish(std::move(failure));
      next_task = outer;
      const std::lock_guard lock(mutex_);
      unfinished_.erase(task->done);
    }
  }

  static inline Runners* current = create();

  std::mutex mutex_;
  std::condition_variable has_due_;
  std::deque<StartedTask> due_;
  size_t idle_ = 0;
  std::set<Done> unfinished_;
};

}  // namespace

void start(Task task) {
  const size_t awaited = task.inputs.size() + task.after.size() + 1;
  const StartedTask started(new Started{std::move(task), awaited});
  Runners::instance().add(started->done);
  const auto count_down = [started] {
    if (--started->awaited == 0) Runners::instance().post(started);
  };
  for (const Done& input : started->inputs) input->then(count_down);
  for (const Done& earlier : started->after) earlier->then(count_down);
  count_down();
}

bool is_runner() { return is_runner_thread; }

void await_tasks() {
  if (is_runner()) return;
  for (const Done& done : Runners::instance().unfinished()) done->wait();
}

}  // namespace hlod::pjrt
