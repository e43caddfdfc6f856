#pragma once

// The interpreter's loads and stores. They depend only on an element's size, which keeps the number
// of instantiations small.

#include <cstddef>
#include <cstdint>

namespace hlod {

/// How a rows x columns block lies in memory, in elements.
struct BlockLayout {
  int64_t rows, columns;
  int64_t row_stride, column_stride;

  bool is_dense() const {
    return (columns == 1 || column_stride == 1) && (rows == 1 || row_stride == columns);
  }
};

/// The functions that copy elements of one size between memory and the interpreter's dense
/// registers.
struct Moves {
  int bytes;
  void (*read)(void* lanes, const void* memory, const BlockLayout& block);
  void (*write)(void* memory, const void* lanes, const BlockLayout& block);
  void (*gather)(void* lanes, const void* memory, const int64_t* offsets, int64_t count);
  void (*scatter)(void* memory, const void* lanes, const int64_t* offsets, int64_t count);

  void fill(void* lanes, const void* element, int64_t count) const {
    read(lanes, element, {1, count, 0, 0});
  }
  std::byte* at(void* memory, int64_t element) const {
    return static_cast<std::byte*>(memory) + element * bytes;
  }
};

/// `bytes` must be 1, 2, 4, 8 or 16.
const Moves& moves_of_size(int bytes);

}  // namespace hlod
