// Reads the safetensors format, in which checkpoints are shared. Numbers are little-endian.
//
//   bytes
//       8  size of the header
//          header: {"NAME": {"dtype": "F32", "shape": [2, 3], "data_offsets": [BEGIN, END]}, ...}
//          data: the elements of every tensor in row-major order, with no gap and no overlap
//
// The offsets count from the start of the data. The key "__metadata__" names no tensor.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/abi/array_type.h"

namespace hlod::safetensors {

struct Tensor {
  std::string dtype;  ///< As the file spells it. It need not be a type that hlod has.
  Ints shape;
  std::string_view data;  ///< It points into the file, and need not be aligned.

  std::optional<ArrayType> type() const;
  /// Returns "f32[2,3]", or "F4[2,3]" for a dtype that hlod cannot read.
  std::string describe() const;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// Checks the whole header, and reads none of the data. An error names the tensor, or says what
/// other kind of file this is.
Tensors read(std::string_view file);

}  // namespace hlod::safetensors
