// Runs an executable's steps on a GPU.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "proto/hlox.h"
#include "proto/options.h"
#include "runtime/exec/program.h"

namespace hlod::cuda {

/// It runs on the current device. It needs a GPU only once it is prepared, so an executable can be
/// loaded and saved anywhere.
class Program final : public hlod::Program {
 public:
  /// The sections must outlive the program.
  Program(CudaTarget target, const HloxSections& sections);
  ~Program() override;

  Residence residence() const override { return Residence::gpu; }
  /// The first call for each GPU puts the kernels and the constants there.
  void prepare(int replicas) const override;
  Memory allocate(size_t bytes) const override;
  void copy_from_host(void* to, const void* from, size_t bytes) const override;
  void copy_to_host(void* to, const void* from, size_t bytes) const override;
  void run(const RunMemory& memory) const override;

 private:
  struct Prepared;
  class Run;

  Prepared& prepared() const;

  CudaTarget target_;
  std::string_view code_, constants_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::unique_ptr<Prepared>> prepared_;  // By the GPU's number.
};

}  // namespace hlod::cuda
