// The scatter kernel. It works out the places of a batch of windows at a time, and then applies
// their updates. A run is a stretch of a window that is contiguous in both the updates and the
// target.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/cpu/memory.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/interpreter/function.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod {
namespace {

constexpr int64_t kScatterLanes = 256;
constexpr int64_t kBatch = 256;
constexpr int64_t kNowhere = -1;

struct Offsets {
  int64_t target, update, index;
};

/// Walks some axes in row-major order, and keeps the offsets of the current point.
class Walk {
 public:
  explicit Walk(const std::vector<proto::Scatter::Axis>& axes) : axes_(axes), point_(axes.size()) {}

  const Offsets* operator->() const { return &at_; }

  /// After the last point, this wraps round to the first and returns false.
  bool advance() {
    for (size_t axis = axes_.size(); axis-- > 0;) {
      const bool wraps = ++point_[axis] == axes_[axis].extent();
      const int64_t steps = wraps ? 1 - std::exchange(point_[axis], 0) : 1;
      at_.target += steps * axes_[axis].target_stride();
      at_.update += steps * axes_[axis].update_stride();
      at_.index += steps * axes_[axis].index_stride();
      if (!wraps) return true;
    }
    return false;
  }

 private:
  const std::vector<proto::Scatter::Axis>& axes_;
  Ints point_;
  Offsets at_{};
};

template <class T>
void overwrite(void* targets, const void* updates, const Placement& where) {
  for (int64_t i = 0; i < where.count; ++i) {
    if (where.places[i] < 0) continue;
    T* to = static_cast<T*>(targets) + where.places[i];
    const T* from = static_cast<const T*>(updates) + i * where.value_step;
    where.run == 1 ? void(*to = *from) : void(std::memcpy(to, from, where.run * sizeof(T)));
  }
}

/// Returns a loop that combines many runs of updates without a call for each. There is one only if
/// the combiner is a single associative op or simply returns the update. Otherwise the result is
/// null.
PlacedFold placed_fold_of(const Function& combine) {
  const Node& result = combine.body().nodes[combine.result(0)];
  if (combine.as_primitive()) return find_placed_fold(result.op, result.type);
  if (combine.results() != 1 || combine.argument_number(combine.result(0)) != 1) return nullptr;
  switch (byte_size(result.type)) {
    case 1: return overwrite<uint8_t>;
    case 2: return overwrite<uint16_t>;
    case 4: return overwrite<uint32_t>;
    case 8: return overwrite<uint64_t>;
    default: return nullptr;
  }
}

/// Adds or subtracts updates of `kParts` floats each, into totals that are held as doubles.
template <int kParts, int kSign>
void sum_wide(void* totals, const void* updates, const Placement& where) {
  with_widest_vectors([&] {
    const auto [places, count, step, run] = where;
    double* const all = static_cast<double*>(totals);
    const auto* update = static_cast<const float*>(updates);
    for (int64_t i = 0; i < count; ++i, update += step * kParts) {
      if (places[i] < 0) continue;
      if (run * kParts == 1) {
        all[places[i]] += kSign * *update;
        continue;
      }
      double* const total = all + places[i] * kParts;
      const int64_t length = run * kParts;
#pragma omp simd
      for (int64_t j = 0; j < length; ++j) total[j] += kSign * update[j];
    }
  });
}

/// Returns a loop that sums in doubles if the combiner adds or subtracts in single precision, where
/// a long sum would drift. Otherwise the result is null.
PlacedFold wide_fold_of(const Function& combine) {
  const Node& result = combine.body().nodes[combine.result(0)];
  const bool adds = result.op == ScalarOp::add;
  if (!combine.as_primitive() || (!adds && result.op != ScalarOp::subtract)) return nullptr;
  switch (result.type) {
    case ElementType::f32: return adds ? sum_wide<1, 1> : sum_wide<1, -1>;
    case ElementType::c64: return adds ? sum_wide<2, 1> : sum_wide<2, -1>;
    default: return nullptr;
  }
}

/// The range of index values to accept, and how far one step of the index moves in the target.
struct Range {
  int64_t lowest, highest, stride;
};

template <class Index>
void add_component(const Index* indices, int64_t step, Range range, std::span<int64_t> places) {
  // The loop takes its arguments by value, so the compiler knows that its stores cannot change
  // them.
  const auto loop = [](const Index* indices, int64_t step, Range range, int64_t* places,
                       int64_t count) {
    const int64_t lowest = range.lowest, highest = range.highest, stride = range.stride;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = indices[i * step], place = places[i];
      // The sum is unsigned because it may wrap for an index that is out of range.
      const auto moved = static_cast<int64_t>(place + static_cast<uint64_t>(index) * stride);
      const int64_t outside = -int64_t{index < lowest} | -int64_t{index > highest};
      places[i] = moved | outside | -int64_t{place < 0};  // All ones are kNowhere.
    }
  };
  with_widest_vectors([&] {
    const auto with = [&](int64_t known_step, int64_t known_stride) {
      loop(indices, known_step, {range.lowest, range.highest, known_stride}, places.data(),
           std::ssize(places));
    };
    if (step == 1) return range.stride == 1 ? with(1, 1) : with(1, range.stride);
    step == 2 ? with(2, range.stride) : with(step, range.stride);
  });
}

/// Whether the range holds none of a batch of neighbouring indices.
template <class Index>
bool misses(const Index* indices, Range range) {
  using Unsigned = std::make_unsigned_t<Index>;
  const int64_t highest = std::min<int64_t>(range.highest, std::numeric_limits<Index>::max());
  if (range.lowest > highest) return true;
  bool is_missed = false;
  with_widest_vectors([&] {
    const Unsigned lowest = range.lowest, width = highest - range.lowest;
    Unsigned nearest = -1;
    for (int64_t i = 0; i < kBatch; ++i) nearest = std::min<Unsigned>(nearest, indices[i] - lowest);
    is_missed = nearest > width;
  });
  return is_missed;
}

/// Removes and returns the innermost axis, which is walked a batch at a time.
proto::Scatter::Axis take_last(std::vector<proto::Scatter::Axis>& axes) {
  proto::Scatter::Axis last;
  last.set_extent(1);
  if (axes.empty()) return last;
  last = axes.back();
  axes.pop_back();
  return last;
}

/// Updates to one element must be applied in order, which limits parallelism. If the windows are
/// whole rows, each unit of work owns a band of the target's rows and skips the updates to other
/// bands. Otherwise there is only one unit. Skipping a short row costs as much as applying it, so
/// short rows are shared only if whole batches can be skipped, as when the indices are sorted.
class Scatter final : public Kernel {
 public:
  Scatter(const proto::Scatter& spec, Isa isa)
      : positions_(spec.positions().begin(), spec.positions().end()),
        window_(spec.window().begin(), spec.window().end()),
        components_(spec.components().begin(), spec.components().end()),
        has_narrow_indices_(spec.narrow_indices()),
        combine_(decode(spec.combine().body()), isa),
        fold_(placed_fold_of(combine_)),
        wide_fold_(wide_fold_of(combine_)),
        direct_(combine_.as_primitive()) {
    for (const auto* axes : {&positions_, &window_}) {
      for (const auto& axis : *axes) {
        checked_product("a scatter", {axis.extent(), axis.target_stride()});
        span_ += (axis.extent() - 1) * axis.target_stride();
      }
    }
    for (const auto& each : components_) {
      checked_product("a scatter", {each.largest(), each.target_stride()});
    }
    for (const auto& axis : positions_) windows_ *= static_cast<double>(axis.extent());
    updates_each_ = windows_ / static_cast<double>(reach(0, 1).second + 1);
    for (const auto& axis : window_) updates_each_ *= static_cast<double>(axis.extent());
    // The window's innermost axes are combined at once, as far as they are dense on both sides.
    while (!window_.empty() && window_.back().target_stride() == run_ &&
           window_.back().update_stride() == run_) {
      run_ = checked_product("a scatter", {run_, window_.back().extent()});
      window_.pop_back();
    }
    list_ = take_last(positions_);
    const bool is_one_list = positions_.empty() && list_.index_stride() == 1 &&
                             list_.target_stride() == 0 && list_.extent() >= kShortestSharedList;
    if (window_.empty() && components_.size() == 1 && components_[0].target_stride() >= run_ &&
        (run_ >= kShortestSharedRow || is_one_list)) {
      units_ =
          std::clamp<int64_t>(thread_count(), 1, std::max<int64_t>(components_[0].largest(), 1));
      skips_batches_ = is_one_list && units_ > 1;
      cycles_ = checked_product("a scatter", {run_ + kCyclesPerWindow, list_.extent()});
      for (const auto& axis : positions_)
        cycles_ = checked_product("a scatter", {cycles_, axis.extent()});
    }
    if (!window_.empty()) runs_ = take_last(window_);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    if (skips_batches_ && run_ < kShortestSharedRow && !is_clustered(buffers[combine_.results()])) {
      if (begin > 0) return;
      end = units_;
    }
    if (!has_long_sums(buffers[1])) return scatter(fold_, buffers, begin, end);
    // The updates are summed in a separate array, which covers as much of the target as these units
    // can reach.
    const int64_t parts = combine_.result_moves(0).bytes / sizeof(float);
    const auto [first, last] = reach(begin, end);
    const size_t count = std::max<int64_t>(last + 1 - first, 0) * parts;
    const Memory memory = allocate(count * sizeof(double));
    const std::span totals(reinterpret_cast<double*>(memory.get()), count);
    std::ranges::fill(totals, -0.0);
    void* const wide[] = {totals.data() - first * parts, buffers[1], buffers[2]};
    scatter(wide_fold_, wide, begin, end);
    float* target = static_cast<float*>(buffers[0]) + first * parts;
    for (const double total : totals) {
      // An element that received no update may belong to another unit, so it must not be written.
      if (total != 0 || !std::signbit(total)) *target = static_cast<float>(*target + total);
      ++target;
    }
  }

 private:
  static constexpr int64_t kShortestSharedRow = 16;
  static constexpr int64_t kShortestSharedList = 64 * kBatch;
  static constexpr int64_t kCyclesPerWindow = 2;
  /// The most updates that one element should take in single precision.
  static constexpr int64_t kLongestChain = 4096;

  /// Whether a batch of indices mostly stays within one band, going by a sample of the batches.
  bool is_clustered(const void* indices) const {
    constexpr int64_t kSamples = 8;
    int64_t confined = 0;
    for (int64_t i = 0; i < kSamples; ++i) {
      const int64_t first = (list_.extent() - kBatch) / kSamples * i;
      const int64_t middle = units_ / 2;
      confined +=
          is_outside(indices, first, 0, middle) || is_outside(indices, first, middle, units_);
    }
    return confined > kSamples / 2;
  }

  /// Whether the batch of the one list that begins at `first` misses units [begin, end).
  bool is_outside(const void* indices, int64_t first, int64_t begin, int64_t end) const {
    const Range range = range_of(components_[0], begin, end);
    first += components_[0].index_offset();
    return has_narrow_indices_ ? misses(static_cast<const int32_t*>(indices) + first, range)
                               : misses(static_cast<const int64_t*>(indices) + first, range);
  }

  /// Whether to sum in doubles. That costs time for every element of the target, so it is done only
  /// when the indices show a need, and never for very few updates.
  bool has_long_sums(const void* indices) const {
    constexpr double kFewestUpdatesEach = 1.0 / 8;
    return wide_fold_ && windows_ > kLongestChain && updates_each_ >= kFewestUpdatesEach &&
           has_crowded_place(indices);
  }

  /// Whether about kLongestChain windows start at one place, going by a sample of them. The sample
  /// is the same for every unit, so the number of threads changes no result.
  bool has_crowded_place(const void* indices) const {
    // The gap is prime, so that the sample does not fall in step with indices that repeat.
    constexpr int64_t kGap = 1021, kRepeats = kLongestChain / kGap;
    Ints sample;
    Walk position(positions_);
    int64_t next = 0;
    do {
      for (; next < list_.extent(); next += kGap) {
        int64_t start = position->target + next * list_.target_stride();
        add_indices(indices, position->index + next * list_.index_stride(), 0, units_, {&start, 1});
        if (start != kNowhere) sample.push_back(start);
      }
      next -= list_.extent();
    } while (position.advance());
    std::ranges::sort(sample);
    for (size_t i = kRepeats - 1; i < sample.size(); ++i) {
      if (sample[i] == sample[i + 1 - kRepeats]) return true;
    }
    return false;
  }

  /// Returns the values of one index component that belong to units [begin, end).
  Range range_of(const proto::Scatter::Component& component, int64_t begin, int64_t end) const {
    const int64_t band = component.largest() / units_ + 1;
    return {begin * band, std::min(end * band - 1, component.largest()), component.target_stride()};
  }

  /// The first and the last element of the target that units [begin, end) may update.
  std::pair<int64_t, int64_t> reach(int64_t begin, int64_t end) const {
    std::pair<int64_t, int64_t> places = {0, span_};
    for (const proto::Scatter::Component& component : components_) {
      const Range range = range_of(component, begin, end);
      places.first += range.lowest * range.stride;
      places.second += range.highest * range.stride;
    }
    return places;
  }

  void scatter(PlacedFold fold, void* const* buffers, int64_t begin, int64_t end) const {
    int64_t batch[kBatch];
    const void* indices = buffers[combine_.results()];
    const bool may_skip = skips_batches_ && end - begin < units_;
    Walk position(positions_), window(window_);
    do {
      for (int64_t first = 0; first < list_.extent(); first += kBatch) {
        const std::span starts(batch, std::min(kBatch, list_.extent() - first));
        if (may_skip && starts.size() == kBatch && is_outside(indices, first, begin, end)) continue;
        count_from(position->target + first * list_.target_stride(), list_.target_stride(), starts);
        add_indices(indices, position->index + first * list_.index_stride(), begin, end, starts);
        const int64_t update = position->update + first * list_.update_stride();
        if (!runs_) {
          combine(fold, buffers, update,
                  {starts.data(), std::ssize(starts), list_.update_stride(), run_});
          continue;
        }
        for (int64_t i = 0; i < std::ssize(starts); ++i) {
          if (starts[i] < 0) continue;
          combine_window(fold, buffers, starts[i], update + i * list_.update_stride(), window,
                         *runs_);
        }
      }
    } while (position.advance());
  }

  static void count_from(int64_t first, int64_t step, std::span<int64_t> places) {
    with_widest_vectors([=] {
      int64_t* const out = places.data();
      const int64_t count = std::ssize(places), start = first, stride = step;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) out[i] = start + i * stride;
    });
  }

  /// Adds its index vector to each start. A start that is out of bounds, or that does not belong to
  /// units [begin, end), becomes kNowhere.
  void add_indices(const void* indices, int64_t first, int64_t begin, int64_t end,
                   std::span<int64_t> starts) const {
    for (const proto::Scatter::Component& component : components_) {
      const Range range = range_of(component, begin, end);
      if (range.lowest > range.highest) std::ranges::fill(starts, kNowhere);
      const int64_t at = first + component.index_offset(), step = list_.index_stride();
      has_narrow_indices_
          ? add_component(static_cast<const int32_t*>(indices) + at, step, range, starts)
          : add_component(static_cast<const int64_t*>(indices) + at, step, range, starts);
    }
  }

  void combine_window(PlacedFold fold, void* const* buffers, int64_t target, int64_t update,
                      Walk& window, const proto::Scatter::Axis& runs) const {
    int64_t batch[kBatch];
    do {
      for (int64_t first = 0; first < runs.extent(); first += kBatch) {
        const int64_t count = std::min(kBatch, runs.extent() - first);
        for (int64_t i = 0; i < count; ++i) {
          batch[i] = target + window->target + (first + i) * runs.target_stride();
        }
        combine(fold, buffers, update + window->update + first * runs.update_stride(),
                {batch, count, runs.update_stride(), run_});
      }
    } while (window.advance());
  }

  void combine(PlacedFold fold, void* const* buffers, int64_t update,
               const Placement& where) const {
    if (!fold && !direct_) return apply_function(buffers, update, where);
    const Moves& moves = combine_.result_moves(0);
    if (fold) return fold(buffers[0], moves.at(buffers[2], update), where);
    for (int64_t i = 0; i < where.count; ++i) {
      if (where.places[i] < 0) continue;
      void* old = moves.at(buffers[0], where.places[i]);
      direct_(old, old, moves.at(buffers[2], update + i * where.value_step), nullptr, run_);
    }
  }

  void apply_function(void* const* buffers, int64_t update, const Placement& where) const {
    const int arrays = combine_.results();
    Registers registers(combine_.program(), kScatterLanes);
    std::vector<void*> arguments(size_t{2} * arrays);
    for (int64_t at = 0; at < where.count; ++at, update += where.value_step) {
      for (int64_t done = 0; where.places[at] >= 0 && done < run_; done += kScatterLanes) {
        const int64_t count = std::min(run_ - done, kScatterLanes);
        for (int i = 0; i < arrays; ++i) {
          const Moves& moves = combine_.result_moves(i);
          arguments[i] = moves.at(buffers[i], where.places[at] + done);
          arguments[arrays + i] = moves.at(buffers[arrays + 1 + i], update + done);
        }
        combine_.apply(registers, arguments.data(), count);
        for (int i = 0; i < arrays; ++i) {
          std::memmove(arguments[i], registers[combine_.result(i)],
                       count * combine_.result_moves(i).bytes);
        }
      }
    }
  }

  std::vector<proto::Scatter::Axis> positions_, window_;
  proto::Scatter::Axis list_;                 ///< The innermost axis of the list of indices.
  std::optional<proto::Scatter::Axis> runs_;  ///< The window's innermost axis outside a run.
  std::vector<proto::Scatter::Component> components_;
  bool has_narrow_indices_;
  bool skips_batches_ = false;  ///< The indices are one dense list, which several units share.
  Function combine_;
  PlacedFold fold_, wide_fold_;
  Primitive direct_;
  int64_t run_ = 1;
  int64_t span_ = 0;  ///< The largest offset in the target when all indices are 0.
  double windows_ = 1;
  double updates_each_ = 0;  ///< The mean number of updates for each element of the target.
};

}  // namespace

std::unique_ptr<Kernel> make_scatter(const proto::Scatter& spec, Isa isa) {
  return std::make_unique<Scatter>(spec, isa);
}

}  // namespace hlod
