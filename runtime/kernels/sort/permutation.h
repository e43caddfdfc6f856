#pragma once

// Finds the permutation that sorts rows stably by the ranks of their keys.
//
// Each element becomes one word, with its position in the low bits, and as many leading bits of its
// ranks as fit above them. Sorting the words is then stable. Where the ranks did not fit, words may
// tie that should not, and each run of those is sorted again. Its ranks span a smaller range, so
// more of their bits fit.

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <tuple>

#include "runtime/cpu/memory.h"
#include "runtime/kernels/math/widest_vectors.h"
#include "runtime/kernels/sort/quicksort.h"

namespace hlod::sorting {

template <class Word>
class Permutation {
  using Bits = std::make_unsigned_t<Word>;

 public:
  /// `ranks` holds all the rows for each of the keys in turn, the most significant first. `spare`
  /// has room for a word for each element.
  Permutation(const Word* ranks, int keys, int64_t rows, int64_t length, Word* spare)
      : ranks_(ranks),
        keys_(keys),
        count_(rows * length),
        position_bits_(static_cast<int>(std::bit_width<uint64_t>(count_ - 1))),
        position_mask_((Bits{1} << position_bits_) - 1),
        memory_(allocate(count_ * sizeof(Word))),
        words_(reinterpret_cast<Word*>(memory_.get())) {
    const bool is_exact = pack(spare, count_, [](int64_t i) { return i; });
    sort_words(spare, words_, rows, length);
    if (!is_exact) break_ties(words_, spare, count_, length);
  }

  /// Writes where `count` elements come from, beginning with the one that ends up at `first`.
  void read(int64_t first, int64_t count, int64_t* sources) const {
    with_widest_vectors([&] {
      // The loops here work on copies, since a store might otherwise change the captures.
      const auto* const words = words_ + first;
      const auto mask = position_mask_;
      const int64_t lanes = count;
      int64_t* const out = sources;
#pragma omp simd
      for (int64_t i = 0; i < lanes; ++i) out[i] = words[i] & mask;
    });
  }

 private:
  static constexpr int kBits = 8 * sizeof(Word);
  static constexpr Word kLowest = std::numeric_limits<Word>::min();
  /// A run of ties up to this long is sorted by insertion.
  static constexpr int64_t kLongestInserted = 12;

  /// Makes a word for each element at `position(i)`. Returns whether all their ranks fitted.
  template <class Position>
  bool pack(Word* words, int64_t count, Position position) const {
    bool is_exact = true;
    with_widest_vectors([&] {
      auto* const out = words;
      const int64_t lanes = count;
      const auto at = position;
#pragma omp simd
      for (int64_t i = 0; i < lanes; ++i) out[i] = kLowest | static_cast<Word>(at(i));
      int room = kBits - position_bits_;
      for (int key = 0; key < keys_ && is_exact; ++key) {
        const Word* const ranks = ranks_ + key * count_;
        Word lowest = ~kLowest, highest = kLowest;
#pragma omp simd reduction(min : lowest) reduction(max : highest)
        for (int64_t i = 0; i < lanes; ++i) {
          const Word rank = ranks[at(i)];
          lowest = rank < lowest ? rank : lowest;
          highest = rank > highest ? rank : highest;
        }
        const Bits base = lowest;
        const int width = std::bit_width<Bits>(highest - base), taken = std::min(width, room);
        is_exact = taken == width;
        if (taken == 0) continue;
        room -= taken;
        const int dropped = width - taken, place = position_bits_ + room;
#pragma omp simd
        for (int64_t i = 0; i < lanes; ++i) out[i] ^= (ranks[at(i)] - base) >> dropped << place;
      }
    });
    return is_exact;
  }

  /// Puts right the runs of sorted words that differ only in their positions.
  void break_ties(Word* words, Word* spare, int64_t count, int64_t length) const {
    const Memory flags = allocate(count);
    auto* const ties = reinterpret_cast<uint8_t*>(flags.get());  // Each word with the next.
    with_widest_vectors([&] {
      const auto* const in = words;
      uint8_t* const out = ties;
      const int64_t pairs = count - 1;
      const auto mask = position_mask_;
#pragma omp simd
      for (int64_t i = 0; i < pairs; ++i) out[i] = static_cast<Bits>(in[i] ^ in[i + 1]) <= mask;
    });
    for (int64_t last = length - 1; last < count; last += length) ties[last] = 0;
    for (uint8_t* at = ties;;) {
      auto* const first = static_cast<uint8_t*>(std::memchr(at, 1, ties + count - at));
      if (!first) return;
      for (at = first + 1; *at++;) {
      }
      sort_run(words + (first - ties), spare, at - first);
    }
  }

  void sort_run(Word* words, Word* spare, int64_t count) const {
    const auto is_before = [&](Word a, Word b) {
      for (const Word* ranks = ranks_; ranks < ranks_ + keys_ * count_; ranks += count_) {
        const Word left = ranks[a & position_mask_], right = ranks[b & position_mask_];
        if (left != right) return left < right;
      }
      return false;
    };
    if (count <= kLongestInserted) {
      for (int64_t i = 1; i < count; ++i) {
        for (Word* at = words + i; at > words && is_before(at[0], at[-1]); --at) {
          std::swap(at[0], at[-1]);
        }
      }
    } else if (!std::is_sorted(words, words + count, is_before)) {
      const bool is_exact =
          pack(spare, count, [words, mask = position_mask_](int64_t i) { return words[i] & mask; });
      sort_words(spare, words, 1, count);
      if (!is_exact) break_ties(words, spare, count, count);
    }
  }

  const Word* ranks_;
  int keys_;
  int64_t count_;
  int position_bits_;
  Bits position_mask_;
  Memory memory_;
  Word* words_;
};

}  // namespace hlod::sorting
