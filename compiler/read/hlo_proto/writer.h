// Writes hlod's IR as an HloModuleProto. A saved executable carries its module in this form.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "proto/hlo_packing.h"

namespace hlod::hlo {

/// Serializes a verified module as an HloModuleProto without names, which read_module() reads back
/// to the same graph. Equal canonical modules give equal bytes.
std::string write_proto(const Module& module);

/// A serialized message with gaps where the elements of large constants belong, so that it need not
/// copy them.
struct GappedProto {
  struct Gap {
    size_t position;  ///< The offset in `bytes`.
    Literal elements;
    Packing packing;
  };

  std::string bytes;
  std::vector<Gap> gaps;  ///< These are sorted by position.
  size_t missing = 0;     ///< How many bytes belong in the gaps.

  size_t size() const { return bytes.size() + missing; }
};

/// Filling the gaps of this result gives the same bytes as write_proto().
GappedProto write_gapped_proto(const Module& module);

}  // namespace hlod::hlo
