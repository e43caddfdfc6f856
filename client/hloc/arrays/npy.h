// Reads and writes NumPy's .npy format.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "runtime/abi/array_type.h"

namespace hlod::hloc {

/// Fills a buffer with a file's next bytes, or throws.
using ReadExactly = std::function<void(void* buffer, size_t bytes)>;

/// What precedes the elements in a .npy file.
struct NpyHeader {
  std::string dtype;  ///< Kind and size, without the byte order: "f4", "V2".
  bool big_endian = false;
  bool fortran_order = false;
  Ints shape;

  /// Whether the file holds an array of `type`. Raw bytes match any type of their size that NumPy
  /// lacks.
  bool holds(const ArrayType& type) const;
  /// Returns text for messages, such as "f32[2,3]", or "|V2[2,3]" if HLO has no name for the dtype.
  std::string describe() const;
};

bool looks_like_npy(std::string_view bytes);

/// Reads versions 1 to 3. Refuses pickled objects and structured arrays.
NpyHeader read_npy_header(const ReadExactly& read);

/// Reads the elements after the header, which must hold `type`, and makes them row-major and
/// little-endian.
void read_npy_elements(const ReadExactly& read, const NpyHeader& header, const ArrayType& type,
                       std::byte* elements);

/// Returns the start of a .npy file, which the elements of `type` must follow.
std::string write_npy_header(const ArrayType& type);

}  // namespace hlod::hloc
