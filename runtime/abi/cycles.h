// A special value of Kernel::cycles(), on which the compiler and the runtime agree.
#pragma once

#include <cstdint>

namespace hlod {

/// The cost of a loop that is compiled whole into one kernel, and so may make any number of trips.
inline constexpr int64_t kCyclesOfLoop = -1;

}  // namespace hlod
