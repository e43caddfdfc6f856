#pragma once

// Reads MLIR's bytecode into the normal form of operation.h. It takes StableHLO's portable
// artifacts, which hold the versioned dialect VHLO, and the plain bytecode of the stablehlo, chlo,
// func and sdy dialects. Its time and memory are linear in the size of the input.
//
//     container      the sections, and their tables of strings, op names and encoded entries
//     decoder        attributes and types, from the rows in encodings; numbers reads constants
//     locations      source locations
//     op_attributes  an op's name and attributes, from the rows in properties
//     reader         regions, ops and values

#include <string_view>

#include "compiler/read/mlir/operation.h"

namespace hlod::mlir {

bool is_bytecode(std::string_view bytes);

/// Returns the builtin.module. A refusal starts with the offset of the byte that caused it.
const Operation& read_bytecode(std::string_view bytes, Context& context);

}  // namespace hlod::mlir
