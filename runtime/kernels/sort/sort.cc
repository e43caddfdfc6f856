// The sort kernel. It hands blocks of dense rows to the functions of rows.h. Rows that lie across
// memory are first copied into dense ones, several neighbours at a time.

#include <algorithm>
#include <bit>
#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/cpu/memory.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/sort/quicksort.h"
#include "runtime/kernels/sort/rows.h"

namespace hlod {
namespace sorting {
namespace {

/// A matrix whose rows are dense, and `step` elements apart.
struct Strip {
  std::byte* start;
  int64_t step;
};

/// `from` has the given rows and columns. It is read a few rows at a time, since rows that are a
/// power of two apart compete for one set of the cache.
template <int kBytes>
void transpose(Strip from, Strip to, int64_t rows, int64_t columns) {
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t last = std::min(first + kRows, rows);
    for (int64_t j = 0; j < columns; ++j) {
#pragma GCC unroll 8
      for (int64_t i = first; i < last; ++i) {
        std::memcpy(to.start + (j * to.step + i) * kBytes,
                    from.start + (i * from.step + j) * kBytes, kBytes);
      }
    }
  }
}

/// A unit of work is a row.
class Sort final : public Kernel {
 public:
  Sort(const proto::Sort& spec, Isa isa)
      : length_(spec.length()),
        inner_(spec.inner()),
        less_(decode(spec.less().body()), isa),
        keys_(find_keys(less_)) {
    for (const uint32_t number : spec.types()) {
      const std::optional<ElementType> type = type_numbered(number);
      if (!type || info(*type).kind == TypeKind::structure) {
        refuse("the executable is damaged: {} is no element type", number);
      }
      arrays_.push_back({*type, &moves_of_size(byte_size(*type)), nullptr});
    }
    const int64_t cycles_each = keys_.empty() ? 1000 : 10 * std::ssize(keys_);
    cycles_ = checked_product("a sort", {spec.outer(), inner_, length_, cycles_each});
    units_ = spec.outer() * inner_;
    if (!keys_.empty()) threads_per_unit_ = std::max<int64_t>(length_ / kShortestShare, 1);
    block_rows_ = kBlock / std::clamp<int64_t>(length_, 1, kBlock);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    if (length_ < 2) return;
    std::vector<Array> arrays = arrays_;
    if (inner_ == 1) return sort_dense(arrays, buffers, begin, end);
    // A bundle has enough neighbouring rows to use whole cache lines.
    constexpr int64_t kFewestRows = 16;
    const int64_t bundle = std::min(std::max(block_rows_, kFewestRows), end - begin);
    std::vector<Memory> memory;
    std::vector<void*> copies;
    for (const Array& array : arrays) {
      copies.push_back(memory.emplace_back(allocate(bundle * length_ * array.moves->bytes)).get());
    }
    for (int64_t first = begin; first < end; first += bundle) {
      const int64_t last = std::min(first + bundle, end);
      copy_rows(Direction::to_dense, buffers, copies.data(), first, last);
      sort_dense(arrays, copies.data(), 0, last - first);
      copy_rows(Direction::from_dense, buffers, copies.data(), first, last);
    }
  }

 private:
  enum class Direction { to_dense, from_dense };

  void sort_dense(std::span<Array> arrays, void* const* buffers, int64_t begin, int64_t end) const {
    for (int64_t first = begin; first < end; first += block_rows_) {
      for (size_t i = 0; i < arrays.size(); ++i) {
        arrays[i].elements = arrays[i].moves->at(buffers[i], first * length_);
      }
      const int64_t rows = std::min(block_rows_, end - first);
      keys_.empty() ? sort_by_comparing(less_, arrays, rows, length_)
                    : sort_by_keys(keys_, arrays, rows, length_);
    }
  }

  void copy_rows(Direction direction, void* const* buffers, void* const* copies, int64_t begin,
                 int64_t end) const {
    constexpr std::array kBySize = {transpose<1>, transpose<2>, transpose<4>, transpose<8>,
                                    transpose<16>};
    for (int64_t row = begin, count = 0; row < end; row += count) {
      count = std::min(end - row, inner_ - row % inner_);  // The rows that lie side by side.
      for (size_t i = 0; i < arrays_.size(); ++i) {
        const Moves& moves = *arrays_[i].moves;
        const auto copy = kBySize[std::countr_zero<unsigned>(moves.bytes)];
        const Strip across{moves.at(buffers[i], row / inner_ * length_ * inner_ + row % inner_),
                           inner_};
        const Strip dense{moves.at(copies[i], (row - begin) * length_), length_};
        direction == Direction::to_dense ? copy(across, dense, length_, count)
                                         : copy(dense, across, count, length_);
      }
    }
  }

  int64_t length_, inner_, block_rows_;
  std::vector<Array> arrays_;  ///< They have no elements until a run.
  Function less_;
  std::vector<Key> keys_;  ///< The most significant first.
};

}  // namespace
}  // namespace sorting

std::unique_ptr<Kernel> make_sort(const proto::Sort& spec, Isa isa) {
  return std::make_unique<sorting::Sort>(spec, isa);
}

}  // namespace hlod
