// Makes the steps that call kernels.
#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// Adds the kernel of each call to a plan, unless it has already added an equal one. `calls` is how
/// often the step is likely to run.
class CallMaker {
 public:
  explicit CallMaker(Plan& plan) : plan_(plan) {}

  Step nest(Nest nest, std::span<const BufferId> buffers, double calls);
  /// The call has only those of the buffers that the nest uses.
  Step nest_on_some(Nest nest, std::span<const BufferId> buffers, double calls);
  Step library(Kernel kernel, std::vector<Use> uses, double calls);
  Step copy(BufferId from, BufferId to);

 private:
  Step call(std::string fingerprint, Kernel kernel, std::vector<Use> uses, double calls);

  Plan& plan_;
  std::unordered_map<std::string, KernelId> kernels_;
};

/// The Use::parts of work that runs over `extents`, and reads an array of `elements` with these
/// strides.
int64_t local_parts(IntSpan extents, IntSpan strides, int64_t elements);

}  // namespace hlod::plan
