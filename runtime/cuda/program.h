// Runs an executable's steps on a GPU.
#pragma once

#include <memory>

#include "proto/hlox.h"
#include "proto/options.h"
#include "runtime/exec/program.h"

namespace hlod::cuda {

/// It needs a GPU only once it is prepared, so an executable can be loaded and saved anywhere.
class Program final : public hlod::Program {
 public:
  /// The sections must outlive the program.
  Program(CudaTarget target, const HloxSections& sections);
  ~Program() override;

  Residence residence() const override { return Residence::gpu; }
  /// The first call puts the kernels and the constants on the GPU.
  void prepare(int replicas) const override;
  Memory allocate(size_t bytes) const override;
  void copy_from_host(void* to, const void* from, size_t bytes) const override;
  void copy_to_host(void* to, const void* from, size_t bytes) const override;
  void run(const RunMemory& memory) const override;

 private:
  struct Prepared;
  class Run;

  CudaTarget target_;
  std::string_view code_, constants_;
  mutable std::unique_ptr<Prepared> prepared_;
};

}  // namespace hlod::cuda
