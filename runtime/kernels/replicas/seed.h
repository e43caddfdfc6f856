#pragma once

// The caller's seed for a run.

#include <cstdint>
#include <optional>

namespace hlod {

/// Decides what the stateful rng op gives in one run. Without a value, every run draws new numbers.
using Seed = std::optional<uint64_t>;

}  // namespace hlod
