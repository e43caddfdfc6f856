#include "client/tiered/tiered.h"

#include <unistd.h>

#include <atomic>

#include "client/tiered/background.h"
#include "client/tiered/load.h"
#include "proto/hlox.h"

namespace hlod::client {
namespace {

/// A module is promoted once its runs add up to this. Each run counts for at least an eighth of it.
constexpr std::chrono::nanoseconds kHot = std::chrono::milliseconds(8);
constexpr std::chrono::nanoseconds kLeastRun = kHot / 8;
constexpr int kMostAttempts = 3;

/// Of the threads that race to fill `slot`, the first wins. No lock is held, so a fork is safe.
void set_once(std::atomic<const Executable*>& slot, Executable executable) {
  const auto* own = new Executable(std::move(executable));
  if (const Executable* none = nullptr; !slot.compare_exchange_strong(none, own)) delete own;
}

}  // namespace

struct Tiered::Tiers {
  explicit Tiers(Executable executable) : first(std::move(executable)) {}
  ~Tiers() { delete second.load(); }

  /// Compiles the canonical module that `first` carries, so that no other copy need be kept.
  void promote(const CompileOptions& call) {
    CompileOptions all = options;
    all.deadline_seconds = call.deadline_seconds;
    all.on_progress = call.on_progress;
    all.interrupted = call.interrupted;
    const std::string module = carried_module(read_hlox(first.hlox()));
    set_once(second, load_compiled(Client(*settings).compile(module, all), &first));
    attempts_left = 0;
  }

  void promote_quietly() try {
    promote({.interrupted = [this] { return is_abandoned || is_process_exiting(); }});
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    // Only a failure of the daemon or the machine is worth a retry. A cancelled job stays
    // cancelled.
    attempts_left = ours && ours->fault() == Fault::environment ? attempts_left - 1 : 0;
    heat = 0;
    promoting_in = 0;
  }

  const Executable first;
  std::optional<Settings> settings;  ///< Nothing at a fixed level.
  CompileOptions options;

  std::atomic<const Executable*> second = nullptr;
  std::atomic<int> attempts_left = 0;
  std::atomic<int64_t> heat = 0;  ///< The total time of the runs, in nanoseconds.
  /// The process that has the compile's thread. A forked child must start its own.
  std::atomic<pid_t> promoting_in = 0;
  std::atomic<bool> is_abandoned = false;
};

/// The tiers with their fixed arguments bound. The background thread never sees this, since it may
/// outlive the caller's arrays.
struct Tiered::Bound {
  ~Bound() { delete second.load(); }

  const std::vector<Argument> fixed;
  const Residence arrays;
  const bool began_at_second;
  const Executable first;  ///< It keeps the arrays' owner.
  std::atomic<const Executable*> second = nullptr;
};

Tiered::Tiered(Executable only)
    : tiers_(std::make_shared<Tiers>(std::move(only))),
      interest_(nullptr, [tiers = tiers_](const void*) { tiers->is_abandoned = true; }) {}

Tiered::Tiered(const Compiled& compiled, const Client& client, const CompileOptions& options)
    : Tiered(load_compiled(compiled), client, options) {}

Tiered::Tiered(Executable first, const Client& client, const CompileOptions& options)
    : Tiered(std::move(first)) {
  if (options.level != Level::tiered || current().level() != Level::eager) return;
  tiers_->settings = client.settings();
  tiers_->settings->recompiles_to_warn = 0;  // The first tier already counted this recompile.
  tiers_->settings->on_warning = {};
  tiers_->options = {.target = current().target(),
                     .replicas = current().replicas(),
                     .fixed = current().fixed(),
                     .use_cache = options.use_cache,
                     .verify = options.verify,
                     .on_miss = options.on_miss == v1::CompileRequest::FAIL
                                    ? v1::CompileRequest::FAIL
                                    : v1::CompileRequest::COMPILE,
                     .label = options.label};
  tiers_->attempts_left = kMostAttempts;
}

Tiered Tiered::bind(std::span<const Argument> fixed, Residence arrays,
                    std::shared_ptr<const void> owner) const {
  const Executable& tier = current();
  Tiered bound = *this;
  bound.bound_.reset(new Bound{{fixed.begin(), fixed.end()},
                               arrays,
                               &tier != &tiers_->first,
                               tier.bind(fixed, arrays, std::move(owner))});
  return bound;
}

void Tiered::bind_second_tier() const {
  if (!bound_ || bound_->began_at_second || bound_->second) return;
  if (const Executable* second = tiers_->second) {
    set_once(bound_->second, second->bind(bound_->fixed, bound_->arrays));
  }
}

const Executable& Tiered::current() const {
  const Executable* second = bound_ ? bound_->second : tiers_->second;
  return second ? *second : bound_ ? bound_->first : tiers_->first;
}

void Tiered::promote(const CompileOptions& options) const {
  if (tiers_->settings && !tiers_->second) tiers_->promote(options);
  bind_second_tier();
}

bool Tiered::is_settled() const { return tiers_->attempts_left <= 0; }

void Tiered::count_run(std::chrono::nanoseconds time) const {
  if ((tiers_->heat += std::max(time, kLeastRun).count()) < kHot.count()) return;
  const pid_t self = ::getpid();
  if (tiers_->promoting_in.exchange(self) == self) return;
  if (!run_in_background([tiers = tiers_] { tiers->promote_quietly(); })) tiers_->promoting_in = 0;
}

}  // namespace hlod::client
