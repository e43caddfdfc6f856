#include "client/hloc/precompile/batch.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/progress/display.h"
#include "proto/protocol.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

using Clock = std::chrono::steady_clock;

/// Limits the total size of the modules in memory. A module larger than this is compiled alone.
constexpr int64_t kMostBytesUnderWay = int64_t{256} << 20;
constexpr std::chrono::milliseconds kRedrawEvery{100};

class Batch {
 public:
  Batch(const client::Client& client, std::span<Task> tasks) : client_(client) {
    for (Task& task : tasks) queue_.push_back(&task);
    // The largest go first, so that the batch does not end by waiting for one long compile.
    std::ranges::stable_sort(queue_, std::greater(), &Task::bytes);
  }

  void run(size_t jobs) {
    std::vector<std::jthread> threads(std::min(jobs, queue_.size()));
    for (std::jthread& thread : threads) thread = std::jthread([this] { work(); });
    show_progress_until_done();
    threads.clear();
    if (fatal_) throw Error(*fatal_);
  }

 private:
  void work() {
    while (Task* task = take()) {
      if (!task->failure) attempt(*task);
      finish(*task, task->failure && would_fail_all(*task->failure));
    }
  }

  Task* take() {
    std::unique_lock lock(mutex_);
    const auto is_over = [&] { return is_abandoned_ || taken_ == queue_.size(); };
    changed_.wait(lock, [&] {
      return is_over() || taken_ == done_ || bytes_ + queue_[taken_]->bytes <= kMostBytesUnderWay;
    });
    if (is_over()) return nullptr;
    bytes_ += queue_[taken_]->bytes;
    return queue_[taken_++];
  }

  void attempt(Task& task) const try {
    protocol::check_module_size(task.bytes);
    client::CompileOptions options = task.options;
    options.interrupted = [this] { return is_abandoned_.load(); };
    task.response =
        client_.compile(options.stored_key.empty() ? read_file(options.label) : "", options)
            .details;
    // Clearing it would keep its memory.
    std::string().swap(*task.response.mutable_log());
  } catch (const Error& error) {
    task.failure = error;
  } catch (const std::exception& error) {
    task.failure.emplace(Fault::environment, error.what());
  }

  bool would_fail_all(const Error& failure) const try {
    if (failure.fault() == Fault::environment) return !client_.status();
    return failure.fault() == Fault::usage;
  } catch (const Error&) {
    return true;
  }

  void finish(const Task& task, bool is_fatal) {
    const std::lock_guard lock(mutex_);
    ++done_;
    bytes_ -= task.bytes;
    if (is_fatal && !is_abandoned_.exchange(true)) fatal_ = task.failure;
    if (task.failure && !is_abandoned_) {
      client::print_notice(
          fmt::format("hloc: {}: {}", escape_controls(task.options.label), task.failure->what()));
    }
    changed_.notify_all();
  }

  void show_progress_until_done() {
    const auto start = Clock::now();
    const auto is_done = [&] { return is_abandoned_ || done_ == queue_.size(); };
    for (std::unique_lock lock(mutex_); !changed_.wait_for(lock, kRedrawEvery, is_done);) {
      v1::Job whole;
      whole.set_label(fmt::format("{} of {} modules", done_, queue_.size()));
      whole.set_phase("compiling");
      whole.set_fraction(static_cast<double>(done_) / static_cast<double>(queue_.size()));
      whole.set_elapsed_seconds(std::chrono::duration<double>(Clock::now() - start).count());
      display_.show(whole);
    }
  }

  const client::Client& client_;
  std::vector<Task*> queue_;
  std::atomic<bool> is_abandoned_ = false;

  std::mutex mutex_;  // Guards the members below.
  std::condition_variable changed_;
  size_t taken_ = 0;
  size_t done_ = 0;
  int64_t bytes_ = 0;
  std::optional<Error> fatal_;
  client::ProgressDisplay display_;
};

}  // namespace

void run_batch(const client::Client& client, std::span<Task> tasks, int jobs) {
  Batch(client, tasks).run(jobs);
}

}  // namespace hlod::hloc
