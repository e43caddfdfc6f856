#include "runtime/exec/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <numeric>

namespace hlod {

std::unique_ptr<KernelTimes> KernelTimes::if_asked(size_t kernels) {
  const char* const setting = std::getenv("HLOD_PROFILE");
  if (!setting || std::string_view(setting) != "1") return nullptr;
  return std::make_unique<KernelTimes>(kernels);
}

KernelTimes::~KernelTimes() {
  constexpr double kSmallestShown = 0.005;
  const double total = std::accumulate(nanoseconds_.begin(), nanoseconds_.end(), 0.0);
  std::vector<size_t> order(nanoseconds_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](size_t i) { return nanoseconds_[i].load(); });
  for (const size_t kernel : order) {
    const auto time = static_cast<double>(nanoseconds_[kernel]);
    if (time <= kSmallestShown * total) break;
    std::fputs(fmt::format("hlod: kernel {:<5} {:5.1f}% {:10.3f} ms\n", kernel, 100 * time / total,
                           time / 1e6)
                   .c_str(),
               stderr);
  }
}

Profile::Profile(std::shared_ptr<Trace> trace, KernelTimes* totals, uint64_t program, int replica)
    : trace_(std::move(trace)),
      totals_(totals),
      common_{.replica = replica, .program = program, .run = trace_ ? trace_->new_run() : 0} {}

int64_t Profile::now() {
  // Frameworks stamp their own events with the time of day.
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

void Profile::end(Trace::Event::Kind kind, uint32_t source, int64_t start, int64_t untraced_trips) {
  if (!trace_) return;
  Trace::Event event = common_;
  event.kind = kind;
  event.source = source;
  event.untraced_trips = untraced_trips;
  event.start = start;
  event.duration = now() - start;
  trace_->add({&event, 1}, ++step_);
}

Profile* Profile::without_trace() {
  if (!trace_) return this;
  if (totals_ && !untraced_) untraced_ = std::make_unique<Profile>(nullptr, totals_, 0, 0);
  return untraced_.get();
}

void Stopwatch::charge(size_t stage, uint32_t source, uint32_t kernel) {
  const int64_t time = Profile::now();
  if (stage == stages_.size()) {
    Trace::Event& event = stages_.emplace_back(profile_->common_);
    event.source = source;
    event.kernel = kernel;
  }
  stages_[stage].duration += time - last_;
  last_ = time;
}

void Stopwatch::report() {
  int64_t start = start_;
  for (Trace::Event& stage : stages_) {
    stage.start = start;
    start += stage.duration;
    if (profile_->totals_) profile_->totals_->add(stage.kernel, stage.duration);
  }
  if (profile_->trace_) profile_->trace_->add(stages_, profile_->step_);
}

}  // namespace hlod
