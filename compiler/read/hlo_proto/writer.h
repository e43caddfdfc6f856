#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "proto/hlo_packing.h"

namespace hlod::hlo {

/// Serializes a verified module as an HloModuleProto without names, which read_module() reads back
/// to the same graph. Equal canonical modules give equal bytes.
std::string write_proto(const Module& module);

/// A serialized message that leaves out the elements of large constants, and so copies none.
struct GappedProto {
  struct Gap {
    size_t position;  ///< In `bytes`.
    Literal elements;
    Packing packing;
  };

  std::string bytes;
  std::vector<Gap> gaps;  ///< In order.
  size_t missing = 0;     ///< How many bytes belong in the gaps.

  size_t size() const { return bytes.size() + missing; }
};

/// With its gaps filled, this is what write_proto() gives.
GappedProto write_gapped_proto(const Module& module);

}  // namespace hlod::hlo
