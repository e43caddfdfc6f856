#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "proto/options.h"
#include "runtime/exec/cpu_program.h"

namespace hlod::cuda {

/// The steps of an executable for a GPU. It takes a GPU only once it is run, so it can be compiled,
/// loaded and saved anywhere. It may be run from many threads at once.
class Program {
 public:
  /// The sections must outlive it.
  Program(CudaTarget target, std::string_view code, std::string_view constants);
  ~Program();

  /// Puts the kernels and constants on the GPU, or says why this machine cannot run them.
  void prepare() const;
  /// All the memory is the GPU's. The run may still be queued when this returns.
  void run(const RunMemory& memory) const;

 private:
  struct Prepared;
  class Run;

  CudaTarget target_;
  std::string_view code_, constants_;
  mutable std::unique_ptr<Prepared> prepared_;
};

}  // namespace hlod::cuda
