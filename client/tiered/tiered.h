// Tiered compilation: start at level eager, and move to level 2 if the module runs often.
#pragma once

#include <chrono>
#include <memory>

#include "client/client.h"
#include "runtime/exec/executable.h"

namespace hlod::client {

/// A compiled module. At the level "tiered", it moves from eager to level 2 once it has run enough.
/// That compile happens on a background thread, and runs never wait for it. If it fails, the module
/// stays eager. At any other level, this class only holds the executable.
///
/// It may be used from many threads and on both sides of a fork. Processes that share collectives
/// must all run the same schedule, so they must use a fixed level.
class Tiered {
 public:
  /// `compiled` is what `client` answered to `options`.
  Tiered(const Compiled& compiled, const Client& client, const CompileOptions& options);
  /// Starts from an executable that was loaded. If it is eager, `options` may make it tiered.
  Tiered(Executable first, const Client& client, const CompileOptions& options);
  explicit Tiered(Executable only);
  Tiered(Tiered&&) noexcept = default;

  /// As Executable::bind. The result moves to level 2 together with this, and binds the arguments
  /// again in its first run after that.
  Tiered bind(std::span<const Argument> fixed, Residence arrays = Residence::host,
              std::shared_ptr<const void> owner = {}) const;

  /// Both tiers have the same parameters and results, and last as long as this does.
  const Executable& current() const;

  /// Returns `use(current())`, which counts as a run.
  auto run(const auto& use) const {
    bind_second_tier();
    if (is_settled()) return use(current());
    const auto start = std::chrono::steady_clock::now();
    auto results = use(current());
    count_run(std::chrono::steady_clock::now() - start);
    return results;
  }

  /// Moves to level 2 at once, and throws if it cannot. It uses the deadline and the callbacks of
  /// `options`. At a fixed level it does nothing.
  void promote(const CompileOptions& options = {}) const;

 private:
  struct Tiers;
  struct Bound;

  Tiered(const Tiered&) = default;

  void bind_second_tier() const;
  bool is_settled() const;
  void count_run(std::chrono::nanoseconds time) const;

  std::shared_ptr<Tiers> tiers_;
  /// When the last of these goes, any background compile is cancelled, without a wait for it.
  std::shared_ptr<const void> interest_;
  std::shared_ptr<Bound> bound_;
};

}  // namespace hlod::client
