#include "compiler/options.h"

#include <algorithm>

#include "compiler/backend/backend.h"
#include "compiler/ir/replicas.h"
#include "support/error.h"

namespace hlod::compiler {

Options resolve(Options options) {
  if (options.level == Level::tiered) fail(Fault::usage, "only a client can take the level tiered");
  if (options.check_nan) options.level = Level::eager;
  options.target = resolve_target(options.target);
  if (options.replicas < 0 || options.replicas > hlo::kMostReplicas) {
    fail(Fault::usage, "there can be 1 to {} replicas, not {}", hlo::kMostReplicas,
         options.replicas);
  }
  if (options.partitions > 1 &&
      (options.partitions > hlo::kMostReplicas || options.replicas % options.partitions != 0)) {
    fail(Fault::usage,
         "{} partitions do not fit: the number of replicas counts every device, so it must be a "
         "multiple of that and at most {}",
         options.partitions, hlo::kMostReplicas);
  }
  // The order is that of the arrays to bind, so a caller who had another in mind must hear of it.
  if (const auto before = std::ranges::adjacent_find(options.fixed, std::greater_equal{});
      before != options.fixed.end()) {
    fail(Fault::usage, "list the fixed arguments in rising order, each once: {} follows {}",
         before[1], before[0]);
  }
  if (options.keeps_layouts && !options.fixed.empty()) {
    fail(Fault::usage, "a request for a signature can have no fixed arguments");
  }
  return options;
}

}  // namespace hlod::compiler
