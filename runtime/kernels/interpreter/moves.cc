#include "runtime/kernels/interpreter/moves.h"

#include <bit>
#include <cstring>

#include "runtime/kernels/transpose.h"

namespace hlod {
namespace {

/// Complex numbers are only as aligned as their parts.
template <class Half>
struct Pair {
  Half low, high;
};

/// Shorter runs are quicker to copy element by element than to call memcpy for.
constexpr int64_t kLongRun = 8;

template <class T>
void read(void* lanes, const void* memory, const BlockLayout& block) {
  const auto [rows, columns, row_stride, column_stride] = block;
  if (sizeof(T) <= 4 && row_stride == 1 && column_stride > 1 && rows > 1) {
    return transpose_of_size(sizeof(T))(lanes, columns, memory, column_stride, columns, rows, 0);
  }
  for (int64_t row = 0; row < rows; ++row) {
    T* to = static_cast<T*>(lanes) + row * columns;
    const T* from = static_cast<const T*>(memory) + row * row_stride;
    if (column_stride == 1 && columns >= kLongRun) {
      std::memcpy(to, from, columns * sizeof(T));
    } else if (column_stride == 0) {
      const T element = *from;
      const int64_t count = columns;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = element;
    } else {
      for (int64_t i = 0; i < columns; ++i) to[i] = from[i * column_stride];
    }
  }
}

template <class T>
void write(void* memory, const void* lanes, const BlockLayout& block) {
  const auto [rows, columns, row_stride, column_stride] = block;
  for (int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(lanes) + row * columns;
    T* to = static_cast<T*>(memory) + row * row_stride;
    if (column_stride == 1 && columns >= kLongRun) {
      std::memmove(to, from, columns * sizeof(T));
    } else {
      for (int64_t i = 0; i < columns; ++i) to[i * column_stride] = from[i];
    }
  }
}

template <class T>
void gather(void* lanes, const void* memory, const int64_t* offsets, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(lanes)[i] = static_cast<const T*>(memory)[offsets[i]];
  }
}

template <class T>
void scatter(void* memory, const void* lanes, const int64_t* offsets, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(memory)[offsets[i]] = static_cast<const T*>(lanes)[i];
  }
}

template <class T>
constexpr Moves kMoves = {sizeof(T), read<T>, write<T>, gather<T>, scatter<T>};

}  // namespace

const Moves& moves_of_size(int bytes) {
  static constexpr Moves kBySize[] = {kMoves<uint8_t>, kMoves<uint16_t>, kMoves<uint32_t>,
                                      kMoves<Pair<uint32_t>>, kMoves<Pair<uint64_t>>};
  return kBySize[std::countr_zero<unsigned>(bytes)];
}

}  // namespace hlod
