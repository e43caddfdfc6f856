#include "runtime/ffi/tasks.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/abi/float_mode.h"
#include "runtime/cpu/thread_pool.h"

namespace hlod::ffi {
namespace {

/// Deeper than this a task is queued after all, since a chain of tasks that each schedule the next
/// would otherwise overflow the stack.
constexpr int kDeepestTask = 256;

/// How many tasks this thread is inside.
thread_local int task_depth = 0;

struct PendingTask {
  void run() const {
    const FlushDenormals mode;
    ++task_depth;
    task(data);
    --task_depth;
  }

  abi::Task* task;
  void* data;
};

/// Never destroyed, so that exit has no thread to wait for.
class TaskThreads {
 public:
  void schedule(PendingTask task) {
    std::unique_lock lock(mutex_);
    if (!has_free_thread() && threads_ < thread_count()) start_thread();
    if (!has_free_thread() && task_depth > 0 && task_depth < kDeepestTask) {
      lock.unlock();
      return task.run();
    }
    queue_.push_back(task);
    lock.unlock();
    queued_.notify_one();
  }

 private:
  bool has_free_thread() const { return running_ + std::ssize(queue_) < threads_; }

  void start_thread() {
    std::thread([this] { serve(); }).detach();
    ++threads_;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "hlod-ffi");
    // The host program's signals are left to its own threads.
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);

    std::unique_lock lock(mutex_);
    while (true) {
      queued_.wait(lock, [this] { return !queue_.empty(); });
      const PendingTask task = queue_.front();
      queue_.pop_front();
      ++running_;
      lock.unlock();
      task.run();
      lock.lock();
      --running_;
    }
  }

  std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<PendingTask> queue_;
  int threads_ = 0;
  int running_ = 0;
};

std::atomic<TaskThreads*> task_threads;

[[gnu::constructor]] void forget_task_threads_in_children() {
  pthread_atfork(nullptr, nullptr, [] { task_threads = nullptr; });
}

}  // namespace

void schedule(abi::Task* task, void* data) {
  TaskThreads* threads = task_threads;
  if (!threads) {
    auto fresh = std::make_unique<TaskThreads>();
    if (task_threads.compare_exchange_strong(threads, fresh.get())) threads = fresh.release();
  }
  threads->schedule({task, data});
}

}  // namespace hlod::ffi
