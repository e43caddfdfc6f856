#include "runtime/kernels/scatter/windows.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod::scattering {
namespace {

using Axis = Windows::Axis;

constexpr int64_t kBatch = 256;
constexpr int64_t kNowhere = -1;

struct Offsets {
  int64_t target = 0, update = 0, index = 0;

  Offsets moved(const Axis& axis, int64_t steps) const {
    return {target + steps * axis.target, update + steps * axis.update, index + steps * axis.index};
  }
};

/// Walks some axes in row-major order. It calls `visit(offsets, count)` for each batch of up to
/// kBatch points along the last. `outer` limits the first.
template <class Visit>
void walk(std::span<const Axis> axes, Range outer, Offsets at, const Visit& visit) {
  for (int64_t i = outer.begin; i < outer.end; i += axes.size() == 1 ? kBatch : 1) {
    if (axes.size() == 1) {
      visit(at.moved(axes[0], i), std::min(kBatch, outer.end - i));
    } else {
      walk(axes.subspan(1), {0, axes[1].extent}, at.moved(axes[0], i), visit);
    }
  }
}

/// Reads axes, and joins those that can be walked as one, which makes batches longer.
std::vector<Axis> read_axes(const auto& specs, int64_t parts) {
  std::vector<Axis> axes;
  for (const proto::Scatter::Axis& spec : specs) {
    if (spec.extent() < 1) refuse("the executable is damaged: a scatter is empty");
    for (const int64_t stride : {spec.target_stride(), spec.update_stride(), spec.index_stride()}) {
      checked_product("a scatter", {spec.extent(), stride, parts});
    }
    Axis axis{spec.extent(), spec.target_stride() * parts, spec.update_stride() * parts,
              spec.index_stride()};
    if (axis.extent == 1) continue;
    const Offsets whole = Offsets{}.moved(axis, axis.extent);
    if (!axes.empty() && std::tie(axes.back().target, axes.back().update, axes.back().index) ==
                             std::tie(whole.target, whole.update, whole.index)) {
      axis.extent = checked_product("a scatter", {axis.extent, axes.back().extent});
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

/// Sets each place to `base(i)`, moved by `stride` times index i. It becomes kNowhere if the base
/// is, or if the index is not among `values`.
template <class Index, class Base>
void add_component(const Index* indices, int64_t step, Range values, int64_t stride, Base base,
                   std::span<int64_t> places) {
  with_widest_vectors([&] {
    // The loop has copies of its inputs, so the compiler knows that its stores cannot change them.
    const auto with = [in = indices, out = places.data(), count = std::ssize(places), values, base](
                          int64_t step, uint64_t stride) {
      const uint64_t begin = values.begin, width = values.end - values.begin;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        // The sums are unsigned because they may wrap for an index that is out of range.
        const uint64_t index = static_cast<int64_t>(in[i * step]);
        const int64_t place = base(i), moved = place + index * stride;
        out[i] = (index - begin < width ? moved : kNowhere) | place >> 63;
      }
    };
    if (step == 1) return stride == 1 ? with(1, 1) : with(1, stride);
    step == 2 ? with(2, stride) : with(step, stride);
  });
}

/// The processor would not fetch the indices early enough, since their stream pauses while each
/// batch is applied.
template <class Index>
void fetch_later_batch(const Index* indices) {
  for (int64_t i = 0; i < kBatch; i += 64 / sizeof(Index))
    __builtin_prefetch(indices + 2 * kBatch + i);
}

/// Returns the least part of `values` that holds those of a whole batch of neighbouring indices.
template <class Index>
Range span_of(const Index* indices, Range values) {
  const auto inside = [&](int64_t index) {
    return std::clamp(index, values.begin, values.end - 1);
  };
  Range found{};
  with_widest_vectors([&] {
    Index lowest = indices[0], highest = lowest;
    for (int64_t i = 0; i < kBatch; ++i) {
      const Index index = indices[i];
      lowest = index < lowest ? index : lowest;
      highest = index > highest ? index : highest;
    }
    found = {inside(lowest), inside(highest) + 1};
  });
  return found;
}

}  // namespace

Range Range::share(int64_t first, int64_t last, int64_t pieces) const {
  const int64_t each = (end - begin) / pieces, longer = (end - begin) % pieces;
  const auto start = [&](int64_t piece) { return begin + piece * each + std::min(piece, longer); };
  return {start(first), start(last)};
}

Windows::Windows(const proto::Scatter& spec, int64_t parts)
    : positions_(read_axes(spec.positions(), parts)),
      window_(read_axes(spec.window(), parts)),
      has_narrow_indices_(spec.narrow_indices()),
      run_(parts),
      updates_(parts),
      reach_(parts) {
  if (positions_.empty()) positions_.emplace_back();
  for (const Axis& axis : positions_) count_ = checked_product("a scatter", {count_, axis.extent});
  for (const auto* axes : {&positions_, &window_}) {
    for (const Axis& axis : *axes) {
      updates_ = checked_product("a scatter", {updates_, axis.extent});
      reach_ = checked_product("a scatter", {reach_ + (axis.extent - 1) * axis.target});
    }
  }
  for (const proto::Scatter::Component& each : spec.components()) {
    checked_product("a scatter", {each.largest(), each.target_stride(), parts});
    components_.push_back(
        {each.index_offset(), {0, each.largest() + 1}, each.target_stride() * parts});
    reach_ = checked_product("a scatter", {reach_ + each.largest() * each.target_stride() * parts});
  }
  if (!window_.empty() && window_.back().target == parts && window_.back().update == parts) {
    run_ *= window_.back().extent;
    window_.pop_back();
  }
}

Selection Windows::all() const {
  return {{0, positions_.front().extent},
          components_.empty() ? Range{0, 1} : components_[0].values};
}

bool Windows::are_apart_by_band() const {
  return window_.empty() && !components_.empty() && components_[0].target_stride >= run_;
}

bool Windows::are_clustered(const void* indices) const {
  constexpr int64_t kSamples = 8, kNarrowness = 4;
  const Axis& list = positions_.back();
  if (components_.empty() || list.index != 1 || list.extent < kSamples * kBatch) return false;
  int64_t narrow = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const Range band = band_of_batch(indices, list.extent / kSamples * i);
    narrow += band.end - band.begin <= components_[0].values.end / kNarrowness;
  }
  return narrow > kSamples / 2;
}

bool Windows::are_crowded(const void* indices, int64_t crowd, int64_t stretches) const {
  // The gap is prime, so that the sample does not fall in step with indices that repeat.
  constexpr int64_t kGap = 1021;
  std::vector<std::pair<int64_t, int64_t>> sample;
  for (int64_t number = 0; number < count_; number += kGap) {
    Offsets at;
    for (int64_t rest = number, i = std::ssize(positions_); i-- > 0; rest /= positions_[i].extent) {
      at = at.moved(positions_[i], rest % positions_[i].extent);
    }
    int64_t start = kNowhere;
    find_starts(indices, at.index, at.target, all().band, {&start, 1});
    if (start != kNowhere) sample.emplace_back(number * stretches / count_, start);
  }
  std::ranges::sort(sample);
  const size_t repeats = crowd / kGap;
  for (size_t i = repeats; i <= sample.size(); ++i) {
    if (sample[i - 1] == sample[i - repeats]) return true;
  }
  return false;
}

void Windows::for_each_batch(const void* indices, const Selection& selection,
                             const Visit& visit) const {
  const Axis& list = positions_.back();
  const Range band = selection.band;
  const bool may_skip = list.index == 1 && band.end - band.begin < all().band.end;
  walk(positions_, selection.outer, {}, [&](Offsets at, int64_t count) {
    if (may_skip && count == kBatch) {
      const Range touched = band_of_batch(indices, at.index);
      if (touched.end <= band.begin || touched.begin >= band.end) return;
    }
    int64_t starts[kBatch], places[kBatch];
    find_starts(indices, at.index, at.target, band, {starts, starts + count});
    if (window_.empty()) return visit(at.update, {starts, count, list.update, run_});
    const Axis& runs = window_.back();
    for (int64_t i = 0; i < count; ++i) {
      if (starts[i] == kNowhere) continue;
      const Offsets corner{starts[i], at.update + i * list.update};
      walk(window_, {0, window_[0].extent}, corner, [&](Offsets first, int64_t length) {
        for (int64_t j = 0; j < length; ++j) places[j] = first.target + j * runs.target;
        visit(first.update, {places, length, runs.update, run_});
      });
    }
  });
}

/// Returns a band that holds a whole batch of windows, whose indices are neighbours from `index`
/// on.
Range Windows::band_of_batch(const void* indices, int64_t index) const {
  index += components_[0].index_offset;
  const Range values = components_[0].values;
  return has_narrow_indices_ ? span_of(static_cast<const int32_t*>(indices) + index, values)
                             : span_of(static_cast<const int64_t*>(indices) + index, values);
}

/// Finds where the windows of a batch start. The first has the offsets `index` and `target`.
void Windows::find_starts(const void* indices, int64_t index, int64_t target, Range band,
                          std::span<int64_t> starts) const {
  const Axis& list = positions_.back();
  const auto add = [&](const Component& each, Range values, const auto& base) {
    const auto from = [&](const auto* all) {
      if (list.index == 1 && starts.size() == kBatch)
        fetch_later_batch(all + index + each.index_offset);
      add_component(all + index + each.index_offset, list.index, values, each.target_stride, base,
                    starts);
    };
    has_narrow_indices_ ? from(static_cast<const int32_t*>(indices))
                        : from(static_cast<const int64_t*>(indices));
  };
  std::span<const Component> rest = components_;
  if (list.target == 0 && !rest.empty()) {
    add(rest[0], band, [target](int64_t) { return target; });
    rest = rest.subspan(1);
  } else {
    for (int64_t i = 0, step = list.target; i < std::ssize(starts); ++i)
      starts[i] = target + i * step;
  }
  for (const Component& each : rest) {
    add(each, &each == components_.data() ? band : each.values,
        [so_far = starts.data()](int64_t i) { return so_far[i]; });
  }
}

}  // namespace hlod::scattering
