#pragma once

#include <optional>

#include "compiler/backend/cuda/assembler.h"
#include "proto/channel.h"

namespace hlod::worker {

/// The parent's ptxas, as a worker reaches it. It serves one job, since the next may find another
/// version installed.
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
