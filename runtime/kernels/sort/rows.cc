#include "runtime/kernels/sort/rows.h"

#include <atomic>
#include <numeric>

#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/sort/permutation.h"

namespace hlod::sorting {
namespace {

/// Calls `body(first, count)` on stretches that cover `count` elements, and that stay in cache.
template <class Body>
void for_each_stretch(int64_t count, const Body& body) {
  const auto visit = [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kBlock) body(begin, std::min(end - begin, kBlock));
  };
  count < 2 * kShortestShare ? visit(0, count) : parallel_for(count, kShortestShare, visit);
}

/// `read_sources(first, count, sources)` says where elements come from.
template <class ReadSources>
void permute(std::span<const Array> arrays, int64_t elements, const ReadSources& read_sources) {
  for (const Array& array : arrays) {
    const Moves& moves = *array.moves;
    const Memory old = allocate(elements * moves.bytes);
    for_each_stretch(elements, [&](int64_t first, int64_t count) {
      std::memcpy(moves.at(old.get(), first), array.at(first), count * moves.bytes);
    });
    for_each_stretch(elements, [&](int64_t first, int64_t count) {
      int64_t sources[kBlock];
      read_sources(first, count, sources);
      moves.gather(array.at(first), old.get(), sources, count);
    });
  }
}

/// Sorts with words of one type. Narrow ones are twice as quick, but may be too narrow for the
/// positions. This then changes nothing and returns false, unless it can do without those.
template <class Word>
bool try_sorting(std::span<const Key> keys, std::span<const Array> arrays, int64_t rows,
                 int64_t length, bool has_room_for_positions) {
  // If there is one array, and each element follows from its rank, then the ranks alone are sorted
  // and turned back into elements. A -0 rules that out if the key takes it for 0.
  const Array& lone = arrays[0];
  std::atomic<bool> are_ranks_enough = arrays.size() == 1 && keys[0].bytes() == lone.moves->bytes;
  if (!are_ranks_enough && !has_room_for_positions) return false;

  const int64_t elements = rows * length;
  const Memory memory = allocate((keys.size() + 1) * elements * sizeof(Word));
  Word *const spare = reinterpret_cast<Word*>(memory.get()), *const ranks = spare + elements;
  for_each_stretch(elements, [&](int64_t first, int64_t count) {
    if (!are_ranks_enough && !has_room_for_positions) return;
    for (size_t k = 0; k < keys.size(); ++k) {
      keys[k].rank(arrays, first, count, ranks + k * elements + first);
    }
    if (!are_ranks_enough) return;
    keys[0].guess_elements(ranks + first, count, lone.type, spare + first);
    if (std::memcmp(spare + first, lone.at(first), count * lone.moves->bytes) != 0) {
      are_ranks_enough = false;
    }
  });

  if (are_ranks_enough) {
    sort_words(ranks, spare, rows, length);
    for_each_stretch(elements, [&](int64_t first, int64_t count) {
      keys[0].guess_elements(spare + first, count, lone.type, lone.at(first));
    });
  } else if (has_room_for_positions) {
    const Permutation<Word> order(ranks, static_cast<int>(keys.size()), rows, length, spare);
    permute(arrays, elements, [&](int64_t first, int64_t count, int64_t* sources) {
      order.read(first, count, sources);
    });
  }
  return are_ranks_enough || has_room_for_positions;
}

}  // namespace

void sort_by_keys(std::span<const Key> keys, std::span<const Array> arrays, int64_t rows,
                  int64_t length) {
  int widest = 0, bits = static_cast<int>(std::bit_width<uint64_t>(rows * length - 1));
  for (const Key& key : keys) {
    widest = std::max(widest, key.bytes());
    bits += 8 * key.bytes();
  }
  // In a longer block, a narrow word would hold so little of the ranks that many would tie.
  const bool has_room = bits <= 32 || rows * length <= kBlock;
  if (widest <= 4 && try_sorting<int32_t>(keys, arrays, rows, length, has_room)) return;
  try_sorting<int64_t>(keys, arrays, rows, length, true);
}

void sort_by_comparing(const Function& less, std::span<const Array> arrays, int64_t rows,
                       int64_t length) {
  Registers registers(less.program(), 1);
  std::vector<void*> arguments(2 * arrays.size());
  const auto is_before = [&](int64_t left, int64_t right) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      arguments[2 * i] = arrays[i].at(left);
      arguments[2 * i + 1] = arrays[i].at(right);
    }
    less.apply(registers, arguments.data(), 1);
    return *static_cast<const uint8_t*>(registers[less.result(0)]) != 0;
  };
  Ints order(rows * length);
  std::iota(order.begin(), order.end(), 0);
  for (auto row = order.begin(); row != order.end(); row += length) {
    std::stable_sort(row, row + length, is_before);
  }
  permute(arrays, rows * length, [&](int64_t first, int64_t count, int64_t* sources) {
    std::copy_n(&order[first], count, sources);
  });
}

}  // namespace hlod::sorting
