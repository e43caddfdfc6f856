// Lets the compiler use ptxas from inside a confined worker.
#pragma once

#include <optional>

#include "compiler/backend/cuda/assembler.h"
#include "proto/channel.h"

namespace hlod::worker {

/// Asks the worker's parent to run ptxas. Use one for each job, since the installed version may
/// change between jobs.
class ParentAssembler final : public cuda::Assembler {
 public:
  explicit ParentAssembler(Channel& parent) : parent_(parent) {}

  const std::string& version() override;
  void assemble(std::vector<std::string> ptx, int architecture, const OnCubin& on_cubin) override;

 private:
  Channel& parent_;
  std::optional<std::string> version_;
};

}  // namespace hlod::worker
