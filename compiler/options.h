// What a caller can ask of the compiler.
#pragma once

#include <vector>

#include "proto/options.h"

namespace hlod::cuda {
class Assembler;
}

namespace hlod::compiler {

struct Options {
  Level level = kDefaultLevel;
  Target target;
  int replicas = 1;  ///< Zero asks for as many as the module's collectives imply.
  /// The positions of the arguments that are bound once for many runs, in rising order.
  std::vector<int> fixed;
  /// With more than one, the executable takes and gives each device's tiles of the module's arrays.
  /// `replicas` counts the devices, so it is a multiple of this. See passes/spmd/partition.h.
  int partitions = 0;
  /// Whether the compiler may choose a result's sharding: for each result, or once for all.
  std::vector<bool> open_results;
  /// Makes the executable take and give arrays in the layouts that the module asks for, and not
  /// row-major. The caller learns of them from the signature.
  bool keeps_layouts = false;
  /// Makes a run fail at the first instruction that produces a NaN, and name that instruction. This
  /// forces the level `eager`. The executable holds the module's names, so its key covers the
  /// module's exact bytes.
  bool check_nan = false;
  /// Verifies the module after every pass, and the plan after every phase. It changes no code, but
  /// is part of the key, so that a cache never answers with an executable that was not verified.
  bool verify = false;
  /// Without an assembler, an executable for a GPU holds only PTX, which the driver compiles when
  /// the executable first runs.
  cuda::Assembler* assembler = nullptr;
};

/// Fills in what the options leave to this machine, so that "cpu" becomes "cpu:avx2", say. Throws a
/// usage error for options that this compiler cannot serve.
Options resolve(Options options);

}  // namespace hlod::compiler
