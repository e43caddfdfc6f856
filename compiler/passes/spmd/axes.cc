#include "compiler/passes/spmd/axes.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/dim_lists.h"
#include "support/error.h"

namespace hlod::spmd {

Axes Placement::axes() const {
  Axes all = unreduced;
  for (const Axes& dim : dims) all.insert(all.end(), dim.begin(), dim.end());
  return all;
}

bool is_prefix(const Axes& start, const Axes& all) {
  return std::ranges::mismatch(start, all).in1 == start.end();
}

Axes without(Axes axes, const Axes& dropped) {
  std::erase_if(axes, [&](Axis axis) { return contains(dropped, axis); });
  return axes;
}

Axes united(const Axes& a, const Axes& b) {
  Axes all = joined({a, without(b, a)});
  std::ranges::sort(all);
  return all;
}

AxisTable::AxisTable(int64_t partitions) : partitions_(partitions) {
  intern(Ints(partitions));
  intern(counting(partitions));
}

Axis AxisTable::intern(Ints coordinates) {
  const auto [entry, is_new] = by_coordinates_.try_emplace(coordinates, std::ssize(sizes_));
  if (is_new) {
    sizes_.push_back(std::ranges::max(coordinates) + 1);
    coordinates_.push_back(std::move(coordinates));
  }
  return entry->second;
}

Axes AxisTable::split(const hlo::Mesh& mesh, const hlo::AxisRef& ref) {
  const hlo::Mesh::Axis& whole = mesh.axes[ref.axis];
  const int64_t size = ref.size.value_or(whole.size);
  if (size == 1) return {};
  const std::tuple key(&mesh, ref.axis, ref.before, size);
  if (const auto known = split_.find(key); known != split_.end()) return known->second;
  if (std::ssize(mesh.devices) != partitions_) {
    refuse("it is for {} devices, but there are {} partitions", mesh.devices.size(), partitions_);
  }
  // Unreduced axes are kept sorted, and a framework expects them in the order of its mesh.
  for (int64_t earlier = 0; earlier < ref.axis; ++earlier) split(mesh, {earlier});
  if (ref.before < 1 || whole.size % size != 0 || whole.size / size % ref.before != 0) {
    refuse("a sub-axis does not divide its axis");
  }
  int64_t stride = whole.size / ref.before / size;
  for (const auto& later : mesh.axes | std::views::drop(ref.axis + 1)) stride *= later.size;
  Ints coordinates(partitions_);
  for (int64_t i = 0; i < partitions_; ++i) coordinates[mesh.devices[i]] = i / stride % size;
  const Axes axes = split_into_primes(std::move(coordinates), size);
  if (!whole.name.empty() && size == whole.size) named_.push_back(axes);
  return split_[key] = axes;
}

/// 6 splits as 2 by 3 or as 3 by 2, so this prefers a major part that is an axis already.
Axes AxisTable::split_into_primes(Ints coordinates, int64_t size) {
  const auto major_part = [&](int64_t prime) {
    Ints part = coordinates;
    for (int64_t& coordinate : part) coordinate /= size / prime;
    return part;
  };
  Axes axes;
  while (size > 1) {
    int64_t chosen = 0;
    for (int64_t prime = 2, rest = size; rest > 1; ++prime) {
      if (rest % prime != 0) continue;
      while (rest % prime == 0) rest /= prime;
      if (chosen == 0 || by_coordinates_.contains(major_part(prime))) chosen = prime;
    }
    axes.push_back(intern(major_part(chosen)));
    size /= chosen;
    for (int64_t& coordinate : coordinates) coordinate %= size;
  }
  return axes;
}

Axis AxisTable::merge(const Axes& axes) {
  Axis merged = kAlike;
  for (const Axis axis : axes) {
    if (axis == kAlike || axis == merged) continue;
    // Numbering by first appearance makes the result depend only on who is told apart.
    Ints coordinates = positions({merged, axis});
    std::map<int64_t, int64_t> numbers;
    for (int64_t& each : coordinates)
      each = numbers.try_emplace(each, numbers.size()).first->second;
    merged = intern(std::move(coordinates));
  }
  return merged;
}

int64_t AxisTable::count(const Axes& axes) const {
  int64_t count = 1;
  for (const Axis axis : axes) count *= sizes_[axis];
  return count;
}

Ints AxisTable::positions(const Axes& axes) const {
  Ints all(partitions_);
  for (const Axis axis : axes) {
    for (int64_t p = 0; p < partitions_; ++p)
      all[p] = all[p] * sizes_[axis] + coordinates_[axis][p];
  }
  return all;
}

int64_t AxisTable::tile_size(int64_t size, const Axes& axes) const {
  return (size + count(axes) - 1) / count(axes);
}

Ints AxisTable::tile_dims(const hlo::Shape& whole, const Placement& placement) const {
  Ints dims = whole.dims;
  for (size_t d = 0; d < dims.size(); ++d) dims[d] = tile_size(dims[d], placement.dims[d]);
  return dims;
}

int64_t AxisTable::tile_bytes(const hlo::Shape& whole, const Placement& placement) const {
  return whole.is_array() ? product(tile_dims(whole, placement)) * byte_size(whole.element) : 0;
}

bool AxisTable::are_independent(Axes axes) const {
  std::erase(axes, kAlike);
  std::ranges::sort(axes);
  const auto [entry, is_new] = independent_.try_emplace(axes, false);
  if (!is_new) return entry->second;
  int64_t copies = partitions_;
  for (const Axis axis : axes) {
    if (copies % sizes_[axis] != 0) return false;
    copies /= sizes_[axis];
  }
  Ints holders(count(axes));
  for (const int64_t position : positions(axes)) ++holders[position];
  return entry->second = std::ranges::max(holders) == copies;
}

hlo::Groups AxisTable::groups(const Axes& along, const Axes& fixed) const {
  const Ints own = positions(along), common = positions(fixed);
  std::map<std::pair<int64_t, int64_t>, int64_t> copies_seen;
  std::map<std::pair<int64_t, int64_t>, Ints> found;
  for (int64_t p = 0; p < partitions_; ++p) {
    const int64_t copy = copies_seen[{common[p], own[p]}]++;
    found.try_emplace({common[p], copy}, count(along)).first->second[own[p]] = p;
  }
  hlo::Groups all;
  for (Ints& group : std::views::values(found)) all.push_back(std::move(group));
  std::ranges::sort(all);
  return all;
}

Axes AxisTable::in_named_axes(const Axes& axes) const {
  if (named_.empty()) return axes;
  Axes kept;
  while (true) {
    const auto next = std::ranges::find_if(
        named_, [&](const Axes& named) { return is_prefix(joined({kept, named}), axes); });
    if (next == named_.end()) return kept;
    kept = joined({kept, *next});
  }
}

}  // namespace hlod::spmd
