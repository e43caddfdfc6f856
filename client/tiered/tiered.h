#pragma once

#include <chrono>
#include <memory>

#include "client/client.h"
#include "runtime/exec/executable.h"

namespace hlod::client {

/// A compiled module that, at the level "tiered", moves from eager to level 2 once it proves hot.
/// The compile takes a thread in the background, and runs never wait for it. If that compile
/// fails, the module stays eager. At any other level, this only holds the executable.
///
/// It may be used from many threads and on both sides of a fork. Processes that share collectives
/// must run one schedule, so they ask for a fixed level.
class Tiered {
 public:
  /// `compiled` is what `client` answered to `options`.
  Tiered(v1::CompileResponse compiled, const Client& client, const CompileOptions& options);
  explicit Tiered(Executable fixed);
  Tiered(Tiered&&) noexcept = default;
  /// Calls off a compile that is under way, and does not wait.
  ~Tiered();

  /// Both tiers have the same parameters and results, and last as long as this does.
  const Executable& current() const;

  /// Returns `use(current())`, which counts as a run.
  auto run(const auto& use) const {
    if (is_settled()) return use(current());
    const auto start = std::chrono::steady_clock::now();
    auto results = use(current());
    count_run(std::chrono::steady_clock::now() - start);
    return results;
  }

  /// Moves to level 2 now, hot or not, and throws if it cannot. Takes the deadline and the
  /// callbacks of `options`. Does nothing at a fixed level.
  void promote(const CompileOptions& options = {}) const;

 private:
  struct Tiers;

  bool is_settled() const;
  void count_run(std::chrono::nanoseconds time) const;

  std::shared_ptr<Tiers> tiers_;
};

}  // namespace hlod::client
