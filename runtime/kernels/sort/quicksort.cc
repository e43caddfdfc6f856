// Quicksort, which cuts a row into pieces that are short enough for a sorting network. Each
// partition moves a piece from one of two arrays to the other.

#include "runtime/kernels/sort/quicksort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <vector>

#include "runtime/abi/isa.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/sort/routines.h"

namespace hlod::sorting {
namespace {

template <class Word>
const WordRoutines<Word>& host_routines() {
  constexpr const Routines* kByIsa[] = {&portable_routines, &avx2_routines, &avx512_routines};
  const Routines& routines = *kByIsa[static_cast<int>(host_isa())];
  if constexpr (sizeof(Word) == 4) {
    return routines.narrow;
  } else {
    return routines.wide;
  }
}

template <class Word>
class Quicksort {
 public:
  Quicksort(Word* words, Word* sorted, int64_t length)
      : routines_(host_routines<Word>()),
        arrays_{words, sorted},
        length_(length),
        deepest_(2 * static_cast<int>(std::bit_width<uint64_t>(length))) {}

  void run() const {
    const Piece whole{0, length_, 0};
    if (length_ < 2 * kShortestShare || thread_count() == 1) return finish(whole);
    // Pieces come out uneven, so there are several for each thread.
    constexpr int kPiecesEach = 16;
    const int64_t longest = std::max(length_ / thread_count() / kPiecesEach, kShortestShare);
    std::vector<Piece> pieces{whole}, halves;
    while (!pieces.empty()) {
      halves.assign(2 * pieces.size(), {});
      parallel_for(std::ssize(pieces), 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          if (pieces[i].count <= longest) {
            finish(pieces[i]);
          } else {
            std::ranges::copy(cut_together(pieces[i]), &halves[2 * i]);
          }
        }
      });
      std::erase_if(halves, [](const Piece& half) { return half.count == 0; });
      pieces.swap(halves);
    }
  }

 private:
  struct Piece {
    int64_t first, count;
    int depth;  ///< How many partitions made it.
  };

  Word* words_of(const Piece& piece) const { return arrays_[piece.depth % 2] + piece.first; }

  void finish(Piece piece) const {
    while (piece.count > routines_.longest_short) {
      const auto [low, high] = cut(piece);
      finish(low);
      piece = high;
    }
    if (piece.count == 0) return;
    routines_.sort_short(words_of(piece), arrays_[1] + piece.first, 1, piece.count);
  }

  /// The first cuts are too few to keep many threads busy. So each thread partitions a block, and
  /// then copies its two sides back to their places. That pays only if it has several helpers.
  std::array<Piece, 2> cut_together(const Piece& piece) const {
    constexpr int64_t kFewestBlocks = 4;
    const int64_t blocks =
        std::min(piece.count / kShortestShare, thread_count() * piece.count / length_);
    if (blocks < kFewestBlocks) return cut(piece);
    Word *const words = words_of(piece), *const spare = words_of({piece.first, 0, piece.depth + 1});
    const Word pivot = pivot_of(piece);
    const auto start = [&](int64_t block) {
      return piece.count / blocks * block + std::min(block, piece.count % blocks);
    };
    const auto for_each_block = [&](const auto& body) {
      parallel_for(blocks, 1, [&](int64_t begin, int64_t end) {
        for (int64_t b = begin; b < end; ++b) body(b, start(b), start(b + 1) - start(b));
      });
    };
    std::vector<int64_t> lows(blocks + 1);
    for_each_block([&](int64_t b, int64_t first, int64_t count) {
      lows[b + 1] = routines_.partition(words + first, spare + first, count, pivot);
    });
    std::partial_sum(lows.begin(), lows.end(), lows.begin());
    const int64_t all = lows.back();
    if (all == 0) return cut(piece);
    for_each_block([&](int64_t b, int64_t first, int64_t count) {
      const int64_t own = lows[b + 1] - lows[b];
      std::copy_n(spare + first, own, words + lows[b]);
      std::copy_n(spare + first + own, count - own, words + all + first - lows[b]);
    });
    return {{{piece.first, all, piece.depth + 2},
             {piece.first + all, piece.count - all, piece.depth + 2}}};
  }

  /// Returns the pieces that remain to be sorted.
  std::array<Piece, 2> cut(const Piece& piece) const {
    const auto [first, count, depth] = piece;
    const Word* from = words_of(piece);
    Word* to = words_of({first, count, depth + 1});
    const Word pivot = pivot_of(piece);
    if (const int64_t lows = routines_.partition(from, to, count, pivot); lows > 0) {
      return {{{first, lows, depth + 1}, {first + lows, count - lows, depth + 1}}};
    }
    // The pivot is the least word, so all its equals can go to their places at once.
    const int64_t equals = pivot == std::numeric_limits<Word>::max()
                               ? count
                               : routines_.partition(from, to, count, pivot + 1);
    std::fill_n(arrays_[1] + first, equals, pivot);
    return {{{}, {first + equals, count - equals, depth + 1}}};
  }

  Word pivot_of(const Piece& piece) const {
    const Word* words = words_of(piece);
    if (piece.depth >= deepest_) {
      // The samples have kept failing. Halving the range of values takes at most a step a bit.
      const auto [lowest, highest] = std::minmax_element(words, words + piece.count);
      return std::midpoint(*highest, *lowest);
    }
    return rough_median(words, piece.count, piece.count < 4096 ? 2 : 4);
  }

  /// Returns a median of medians of 3^`levels` words.
  static Word rough_median(const Word* words, int64_t count, int levels) {
    const int64_t third = count / 3;
    const auto of_third = [&](int i) {
      return levels == 1 ? words[i * third + third / 2]
                         : rough_median(words + i * third, third, levels - 1);
    };
    const Word a = of_third(0), b = of_third(1), c = of_third(2);
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
  }

  const WordRoutines<Word>& routines_;
  Word* arrays_[2];
  int64_t length_;
  int deepest_;
};

}  // namespace

template <class Word>
void sort_words(Word* words, Word* sorted, int64_t rows, int64_t length) {
  const WordRoutines<Word>& routines = host_routines<Word>();
  if (length <= routines.longest_short) return routines.sort_short(words, sorted, rows, length);
  for (int64_t row = 0; row < rows; ++row) {
    Quicksort(words + row * length, sorted + row * length, length).run();
  }
}

template void sort_words(int32_t*, int32_t*, int64_t, int64_t);
template void sort_words(int64_t*, int64_t*, int64_t, int64_t);

}  // namespace hlod::sorting
