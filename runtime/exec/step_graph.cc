#include "runtime/exec/step_graph.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <queue>
#include <thread>

#include "runtime/cpu/thread_pool.h"
#include "support/error.h"

namespace hlod::cpu {

/// The caller takes the steps in their own order, which suits the caches best, until several long
/// ones are ready that leave threads idle. It then opens a lane for each on the pool. A courier, a
/// thread of its own, makes the exchanges with remote peers.
class StepGraph::Run {
 public:
  Run(const StepGraph& graph, Circumstances circumstances,
      const std::function<void(size_t)>& run_step)
      : nodes_(graph.nodes_),
        is_in_place_(circumstances.is_in_place),
        has_courier_(circumstances.has_remote_peers && graph.has_exchange_),
        run_step_(run_step),
        unfinished_(nodes_.size()) {
    for (const Node& node : nodes_) {
      waits_.push_back(node.waits + (is_in_place_ ? node.waits_if_in_place : 0));
      if (waits_.back() == 0) ready(node.kind).push(waits_.size() - 1);
    }
  }

  void finish() {
    {
      const std::jthread courier =
          has_courier_ ? std::jthread([this] { carry(); }) : std::jthread();
      lead();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using enum Kind;
  using Lock = std::unique_lock<std::mutex>;
  using Queue = std::priority_queue<size_t, std::vector<size_t>, std::greater<>>;

  void lead() {
    for (Lock lock(mutex_); !is_over();) {
      const int64_t lanes =
          std::min<int64_t>(std::ssize(ready(narrow)) + !ready(wide).empty(), thread_count());
      if (lanes > 1 && ready(brief).empty()) {
        lock.unlock();
        parallel_for(lanes, 1, [this](int64_t, int64_t) { drive_in_lane(); });
        lock.lock();
      } else if (!run_first(lock, {brief}) &&
                 !run_first(lock, {narrow, wide, on_caller, has_courier_ ? brief : exchange})) {
        changed_.wait(lock);
      }
    }
  }

  /// A lane that is left alone closes, so that the caller can open as many as are wanted by then.
  void drive_in_lane() {
    Lock lock(mutex_);
    ++open_lanes_;
    while (
        !is_over() &&
        (run_first(lock, {brief}) || run_first(lock, {narrow, running_wide_ > 0 ? brief : wide})) &&
        open_lanes_ > 1) {
    }
    --open_lanes_;
  }

  void carry() {
    for (Lock lock(mutex_); !is_over();) {
      if (!run_first(lock, {exchange})) changed_.wait(lock);
    }
  }

  /// Runs the earliest ready step of these kinds, if there is one.
  bool run_first(Lock& lock, std::initializer_list<Kind> kinds) {
    Queue& queue = ready(std::ranges::min(
        kinds, {}, [&](Kind kind) { return ready(kind).empty() ? SIZE_MAX : ready(kind).top(); }));
    if (queue.empty()) return false;
    const size_t number = queue.top();
    const Node& node = nodes_[number];
    queue.pop();
    running_wide_ += node.kind == wide;
    lock.unlock();
    std::exception_ptr failure;
    try {
      run_step_(number);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    running_wide_ -= node.kind == wide;
    if (!failure_) failure_ = failure;
    --unfinished_;
    release(node.next);
    if (is_in_place_) release(node.next_if_in_place);
    if (has_courier_ && (node.kind == exchange || !ready(exchange).empty() || is_over()))
      changed_.notify_all();
    return true;
  }

  void release(const std::vector<uint32_t>& steps) {
    for (const uint32_t step : steps) {
      if (--waits_[step] == 0) ready(nodes_[step].kind).push(step);
    }
  }

  Queue& ready(Kind kind) { return ready_[static_cast<int>(kind)]; }
  bool is_over() const { return unfinished_ == 0 || failure_; }

  const std::vector<Node>& nodes_;
  const bool is_in_place_, has_courier_;
  const std::function<void(size_t)>& run_step_;

  std::mutex mutex_;
  std::condition_variable changed_;  ///< Only the caller and the courier wait, for each other.
  std::vector<size_t> waits_;
  std::array<Queue, static_cast<int>(exchange) + 1> ready_;
  size_t unfinished_;
  int open_lanes_ = 0, running_wide_ = 0;
  std::exception_ptr failure_;
};

void StepGraph::add(Kind kind, std::span<const uint32_t> after,
                    std::span<const uint32_t> after_if_in_place) {
  const auto own = static_cast<uint32_t>(nodes_.size());
  const auto earlier = [&](uint32_t step) -> Node& {
    if (step >= own) refuse("the executable is damaged: step {} waits for step {}", own, step);
    return nodes_[step];
  };
  for (const uint32_t step : after) earlier(step).next.push_back(own);
  for (const uint32_t step : after_if_in_place) earlier(step).next_if_in_place.push_back(own);
  nodes_.push_back({kind, {}, {}, after.size(), after_if_in_place.size()});
  has_narrow_ |= kind == Kind::narrow;
  has_exchange_ |= kind == Kind::exchange;
}

bool StepGraph::would_overlap(Circumstances circumstances) const {
  return (has_narrow_ && thread_count() > 1) || (has_exchange_ && circumstances.has_remote_peers);
}

void StepGraph::run(Circumstances circumstances,
                    const std::function<void(size_t)>& run_step) const {
  Run(*this, circumstances, run_step).finish();
}

}  // namespace hlod::cpu
