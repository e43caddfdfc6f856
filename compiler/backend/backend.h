// The interface between the target-independent compiler and the code for one kind of device.
//
// The pipeline takes a module as far as a plan, which is the same for every target. A back end
// takes it from there. cpu/cpu_backend.cc and cuda/cuda_backend.cc are the two implementations.
#pragma once

#include <memory>
#include <vector>

#include "compiler/backend/phase.h"
#include "support/sha256.h"

namespace hlod::compiler {

/// A back end serves one compile, and may carry what it learns from one phase to the next.
class Backend {
 public:
  /// Generated code in a notation that people can read.
  struct Listing {
    std::string_view extension;  ///< Ends the name of the dump, such as "ll".
    std::string text;
  };

  virtual ~Backend() = default;

  /// Adds to the cache key whatever shapes the code and is neither an option nor part of hlod, such
  /// as the version of an assembler.
  virtual void add_to_key(Sha256& key) const = 0;

  /// Whether the device's runtime has a kernel that runs `spec` as it stands. The planner describes
  /// ops such as a sort or a convolution by a spec, and does not say how they run. The phases must
  /// turn each one that the device lacks into generated code, or mark it to run on the host.
  virtual bool has_library_kernel(const proto::Kernel& spec) const = 0;

  /// The phases that follow planning, in order. The one whose output is code is the code generator.
  /// They may refer to this object.
  virtual std::vector<Phase> phases() = 0;

  /// The code that the code generator has just made, for `--dump`.
  virtual Listing list_code(const CompileState& state) const = 0;

  /// Writes into the program section what the runtime needs in order to run the plan's steps.
  virtual void write_steps(const plan::Plan& plan, proto::Executable& executable) const = 0;
};

/// Fills in what a target leaves to this machine, so that "cpu" becomes "cpu:avx2", say. Throws a
/// usage error for a target that no back end serves.
Target resolve_target(const Target& target);

/// The back end for options that have been resolved.
std::unique_ptr<Backend> make_backend(const Options& options);

}  // namespace hlod::compiler
