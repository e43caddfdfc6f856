// A model of how much faster many cores could run a plan than one does. It cuts each step as the
// runtime would, and takes the kernels' own estimates of their cycles. It knows nothing of memory
// bandwidth, or of the time to hand work over, so it gives only a bound.
#pragma once

#include <map>
#include <string_view>

#include "runtime/abi/isa.h"

namespace hlod::plan {
struct Plan;
}

namespace hlod::compiler {

struct Parallelism {
  double work = 0;                 ///< The cycles on one core.
  double critical_path = 0;        ///< The cycles on any number of cores.
  std::map<int, double> speedups;  ///< By the number of cores.
};

Parallelism model_parallelism(const plan::Plan& plan, std::string_view code, Isa isa);

}  // namespace hlod::compiler
