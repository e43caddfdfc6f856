#include "runtime/exec/trace.h"

#include <pthread.h>
#include <unistd.h>

#include <array>

#include "support/error.h"

namespace hlod {
namespace {

struct TraceUnderWay {
  std::mutex mutex;
  std::shared_ptr<Trace> trace;
};

/// It is never destroyed, since runs may outlast `main`. The first trace sets it.
TraceUnderWay* under_way;

std::string name_of_this_thread() {
  std::array<char, 16> name{};
  ::pthread_getname_np(::pthread_self(), name.data(), name.size());
  return name.data();
}

}  // namespace

/// Only stop() competes with its own thread for the lock.
struct Trace::Log {
  uint64_t trace = 0;
  std::mutex mutex;
  Thread thread;
  uint64_t last_step = 0;
};

std::shared_ptr<Trace> Trace::start() {
  [[maybe_unused]] static const bool is_prepared = [] {
    const auto start_afresh = [] {
      is_on_ = false;
      under_way = new TraceUnderWay;
    };
    start_afresh();
    return ::pthread_atfork(nullptr, nullptr, start_afresh) == 0;
  }();
  const std::lock_guard lock(under_way->mutex);
  if (under_way->trace) refuse("a trace is already under way");
  under_way->trace = std::make_shared<Trace>();
  is_on_ = true;
  return under_way->trace;
}

std::shared_ptr<Trace> Trace::find_current() {
  if (!is_on_) return nullptr;  // Unlike the caller's load, this one is ordered before the next.
  const std::lock_guard lock(under_way->mutex);
  return under_way->trace;
}

std::vector<Trace::Thread> Trace::stop() {
  {
    const std::lock_guard lock(under_way->mutex);
    // In a forked child, the trace is the parent's, and its locks may be held for good.
    if (under_way->trace.get() != this) return {};
    is_on_ = false;
    under_way->trace.reset();
  }
  has_stopped_ = true;
  std::vector<Thread> threads;
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Log>& log : logs_) {
    const std::lock_guard own(log->mutex);
    threads.push_back({log->thread.name, log->thread.id, std::move(log->thread.events)});
  }
  return threads;
}

Trace::Log& Trace::own_log() {
  thread_local std::shared_ptr<Log> own;
  if (own && own->trace == id_) return *own;
  // Each run of several replicas has new threads, which would otherwise each get a row in a viewer.
  const std::string name = name_of_this_thread();
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Log>& log : logs_) {
    if (log.use_count() == 1 && log->thread.name == name) return *(own = log);
  }
  own = logs_.emplace_back(std::make_shared<Log>());
  own->trace = id_;
  own->thread = {name, ::gettid()};
  return *own;
}

void Trace::add(std::span<const Event> events, uint64_t step) {
  if (events.empty() || has_stopped_) return;
  Log& log = own_log();
  const std::lock_guard lock(log.mutex);
  std::vector<Event>& all = log.thread.events;
  if (all.size() >= events.size() && all.back().run == events.back().run && log.last_step == step) {
    const std::span<Event> earlier = std::span(all).last(events.size());
    for (size_t i = 0; i < events.size(); ++i) {
      if (i > 0) earlier[i].start = earlier[i - 1].start + earlier[i - 1].duration;
      earlier[i].duration += events[i].duration;
    }
  } else if ((events_ += std::ssize(events)) <= kMostEvents) {
    all.insert(all.end(), events.begin(), events.end());
    log.last_step = step;
  }
}

}  // namespace hlod
