#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/plan/plan.h"

namespace hlod::plan {

/// A code generator for loop nests.
class Target {
 public:
  struct Code {
    std::string bytes;
    std::vector<proto::Generated> kernels;  ///< One for each that was asked for.
  };

  /// Hears the share of the work that is done, on any thread but one at a time. May be empty.
  using Progress = std::function<void(double share)>;

  virtual ~Target() = default;

  virtual bool can_generate(const Nest& nest) const = 0;
  /// Looks for faster code for this nest, on buffers of these sizes. It may rewrite the nest, and
  /// remembers what else it finds.
  virtual void tune(Nest& nest, IntSpan buffer_bytes) = 0;
  /// Kernel::parts for the code that this nest would get.
  virtual int64_t parts(const Nest& nest) const = 0;
  /// Each kernel has a nest or a routine.
  virtual Code generate(std::span<const Kernel* const> kernels,
                        const Progress& on_progress) const = 0;
  /// What `generate` would compile, for people to read.
  virtual std::string listing(std::span<const Kernel* const> kernels) const = 0;
};

}  // namespace hlod::plan
