#include "client/progress/recompiles.h"

#include <fmt/core.h>

#include <array>
#include <atomic>

#include "client/progress/display.h"
#include "support/text.h"

namespace hlod::client {
namespace {

/// Counts in a lock-free hash table, so that the process may fork at any time. Once the table is
/// full, new causes are not counted.
int count_one_more(const std::string& cause) {
  struct Tally {
    std::atomic<size_t> hash;
    std::atomic<int> count;
  };
  static std::array<Tally, 4096> tallies;
  const size_t hash = std::hash<std::string>()(cause) | 1;
  for (size_t step = 0; step < tallies.size(); ++step) {
    Tally& tally = tallies[(hash / 2 + step) % tallies.size()];
    size_t held = 0;
    if (tally.hash.compare_exchange_strong(held, hash) || held == hash) return ++tally.count;
  }
  return 0;
}

}  // namespace

void note_recompile(const v1::Recompile& recompile, const Settings& settings) {
  const bool is_avoidable = !recompile.cause().empty() && !recompile.remedy().empty();
  if (!is_avoidable || recompile.is_library_call() || settings.recompiles_to_warn == 0) return;
  const int count = count_one_more(recompile.cause());
  if (count != settings.recompiles_to_warn) return;

  const std::string warning =
      fmt::format("{} was recompiled {}: {}. Remedy: {}",
                  recompile.program().empty() ? "a module" : recompile.program(),
                  count == 1 ? "once" : fmt::format("{} times for one reason", count),
                  recompile.reason(), recompile.remedy());
  ProgressDisplay::erase();
  if (settings.on_warning) return settings.on_warning(escape_controls(warning));
  print_notice(fmt::format("hlod: warning: {} (HLOD_RECOMPILE_WARNING=0 silences this)",
                           escape_controls(warning)));
}

}  // namespace hlod::client
