#pragma once

// The loops that fold values into totals at given places, as a scatter does. Like the helpers of
// lanes.h, they have internal linkage.

#include <cstdint>
#include <type_traits>

#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {
namespace {

/// Returns `all + place`, or `sink` if the place is negative. It does not branch.
template <class T>
T* place_or_sink(T* all, int64_t place, T* sink) {
  const auto start = reinterpret_cast<uintptr_t>(all);
  uintptr_t wanted = start + place * sizeof(T), other = reinterpret_cast<uintptr_t>(sink);
  asm("" : "+r"(wanted), "+r"(other));  // With both at hand, GCC picks one by a conditional move.
  return reinterpret_cast<T*>(place < 0 ? other : wanted);
}

/// A fold is a class like this one. Its `apply` folds `kWidth` neighbouring values into their
/// totals.
template <class T, class V, class Combine>
struct Lanewise {
  using Total = T;
  using Value = V;

  template <int kWidth>
  [[gnu::always_inline]] static void apply(Total* totals, const Value* values) {
    if constexpr (kWidth > 4 || kWidth * sizeof(Value) >= 16) {
#pragma omp simd
      for (int j = 0; j < kWidth; ++j) totals[j] = Combine{}(totals[j], values[j]);
    } else {
      // GCC leaves so short a loop rolled up. It can join these statements if the loads come first.
      Total results[kWidth];
#pragma GCC unroll 4
      for (int j = 0; j < kWidth; ++j) results[j] = Combine{}(totals[j], values[j]);
#pragma GCC unroll 4
      for (int j = 0; j < kWidth; ++j) totals[j] = results[j];
    }
  }
};

/// Folds single values whose places never fall, as with the rows of a sparse matrix. Otherwise it
/// does nothing and returns false. Updates of one place must wait for each other, so the list is
/// cut into stretches that share no place, and these take turns.
template <class Fold>
bool fold_rising_places(typename Fold::Total* totals, const typename Fold::Value* values,
                        const int64_t* places, int64_t count) {
  constexpr int kStretches = 4, kShortestList = 64;
  if (count < kShortestList) return false;
  int64_t signs = places[0];
#pragma omp simd reduction(| : signs)
  for (int64_t i = 1; i < count; ++i) signs |= places[i] - places[i - 1];
  if (signs < 0) return false;

  int64_t starts[kStretches + 1] = {}, shortest = count;
  for (int k = 1; k <= kStretches; ++k) {
    int64_t& start = starts[k];
    start = count * k / kStretches;
    while (start < count && places[start] == places[start - 1]) ++start;
    if (start - starts[k - 1] < shortest) shortest = start - starts[k - 1];
  }
  const auto fold = [&](int64_t i) { Fold::template apply<1>(totals + places[i], values + i); };
  for (int64_t i = 0; i < shortest; ++i) {
#pragma GCC unroll 4
    for (int k = 0; k < kStretches; ++k) fold(starts[k] + i);
  }
  for (int k = 0; k < kStretches; ++k) {
    for (int64_t i = starts[k] + shortest; i < starts[k + 1]; ++i) fold(i);
  }
  return true;
}

/// Folds a run of fewer than twice `kWidth` values, with one step for each bit of its length.
template <class Fold, int kWidth>
[[gnu::always_inline]] inline void fold_short_run(auto* totals, const auto* values,
                                                  uint64_t length) {
  if (length & kWidth) {
    Fold::template apply<kWidth>(totals, values);
    if (length % kWidth == 0) return;
    totals += kWidth;
    values += kWidth;
  }
  if constexpr (kWidth > 1) fold_short_run<Fold, kWidth / 2>(totals, values, length);
}

/// Folds runs of fewer than twice `kWidth` values, `kTurns` runs in each round of the loop. A
/// branch on whether to skip one could cost more than the run does, so it is folded into a sink
/// instead.
template <class Fold, int kWidth, int kTurns>
[[gnu::always_inline]] inline void fold_short_runs(typename Fold::Total* all,
                                                   const typename Fold::Value* value,
                                                   const Placement& where, int64_t run) {
  // The processor would not fetch the values early enough, since their stream pauses while each
  // batch of places is found.
  constexpr int64_t kRunsAhead = 256;
  typename Fold::Total sinks[kTurns][2 * kWidth] = {};
  const int64_t *place = where.places, *const end = place + where.count, step = where.value_step;
  for (; end - place >= kTurns; place += kTurns) {
    __builtin_prefetch(value + kRunsAhead * step);
#pragma GCC unroll 4
    for (int turn = 0; turn < kTurns; ++turn, value += step) {
      fold_short_run<Fold, kWidth>(place_or_sink(all, place[turn], sinks[turn]), value, run);
    }
  }
  for (; kTurns > 1 && place < end; ++place, value += step) {
    if (*place >= 0) fold_short_run<Fold, kWidth>(all + *place, value, run);
  }
}

template <class Fold>
void fold_long_runs(typename Fold::Total* all, const typename Fold::Value* value,
                    const Placement& where) {
  constexpr int64_t kRunsAhead = 8, kMostFetched = 512 / sizeof *all, kLine = 64 / sizeof *value;
  const auto [places, count, step, run] = where;
  const int64_t fetched = run < kMostFetched ? run : kMostFetched;
  for (int64_t i = 0; i < count; ++i, value += step) {
    if (i + kRunsAhead < count && places[i + kRunsAhead] >= 0) {
      for (int64_t at = 0; at < fetched; at += 64 / sizeof *all) {
        __builtin_prefetch(all + places[i + kRunsAhead] + at);
        __builtin_prefetch(value + kRunsAhead * step + at);
      }
    }
    if (places[i] < 0) continue;
    auto* const total = all + places[i];
    int64_t done = 0;
    for (; done + kLine <= run; done += kLine)
      Fold::template apply<kLine>(total + done, value + done);
    if (done < run) fold_short_run<Fold, kLine / 2>(total + done, value + done, run - done);
  }
}

template <class Fold>
void fold_places(void* totals, const void* values, const Placement& where) {
  auto* const all = static_cast<typename Fold::Total*>(totals);
  const auto* const first = static_cast<const typename Fold::Value*>(values);
  if (where.run >= 16) return fold_long_runs<Fold>(all, first, where);
  // The commonest short lengths get loops without a branch.
  switch (where.run) {
    case 1: break;
    case 2: return fold_short_runs<Fold, 2, 4>(all, first, where, 2);
    case 3: return fold_short_runs<Fold, 2, 4>(all, first, where, 3);
    case 4: return fold_short_runs<Fold, 4, 4>(all, first, where, 4);
    case 8: return fold_short_runs<Fold, 8, 2>(all, first, where, 8);
    default: return fold_short_runs<Fold, 8, 1>(all, first, where, where.run);
  }
  if constexpr (std::is_floating_point_v<typename Fold::Total>) {
    if (where.value_step == 1 && fold_rising_places<Fold>(all, first, where.places, where.count))
      return;
  }
  fold_short_runs<Fold, 1, 4>(all, first, where, 1);
}

}  // namespace
}  // namespace hlod
