#include "sdk/pjrt/tiling.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "runtime/kernels/odometer.h"

namespace hlod::pjrt {

Ints places_when_transposed(IntSpan dims, IntSpan order) {
  const Ints strides = row_major_strides(dims);
  Ints extents, steps, places;
  for (const int64_t dim : order) {
    steps.push_back(strides.at(dim));
    extents.push_back(dims[dim]);
  }
  Ints point(order.size());
  do {
    places.push_back(std::inner_product(point.begin(), point.end(), steps.begin(), int64_t{0}));
  } while (advance(point.data(), extents));
  return places;
}

Tiling::Tiling(Ints tiles, IntSpan owners) {
  const int64_t count = product(tiles);
  if (count < 1 || std::ssize(owners) % count != 0) {
    refuse("{} devices cannot share {} tiles", owners.size(), count);
  }
  if (count == 1) return;
  tiles_ = std::move(tiles);
  groups_.resize(owners.size() / count);
  for (size_t i = 0; i < owners.size(); ++i) groups_[i % groups_.size()].push_back(owners[i]);
  std::ranges::sort(groups_);
}

std::optional<Tiling> Tiling::of(const pb::Sharding& sharding) {
  if (!sharding.named().empty()) refuse("not supported: shardings that are given by name");
  if (sharding.kind() == pb::Sharding::REPLICATED) return Tiling();
  const auto is_copies = [](int kind) {
    return kind == pb::Sharding::REPLICATED || kind == pb::Sharding::MANUAL;
  };
  const int rank =
      sharding.tiles_size() - sharding.extra_dims_size() - (sharding.last_dim_replicates() ? 1 : 0);
  if (sharding.kind() != pb::Sharding::TILED || rank < 0 ||
      !std::ranges::all_of(sharding.extra_dims(), is_copies)) {
    return std::nullopt;
  }
  const auto list = [](const auto& field) { return Ints(field.begin(), field.end()); };
  return Tiling({sharding.tiles().begin(), sharding.tiles().begin() + rank},
                sharding.devices().empty() ? places_when_transposed(list(sharding.iota_dims()),
                                                                    list(sharding.iota_order()))
                                           : list(sharding.devices()));
}

pb::Sharding Tiling::sharding() const {
  pb::Sharding sharding;
  if (is_whole()) return sharding;
  sharding.set_kind(pb::Sharding::TILED);
  sharding.mutable_tiles()->Add(tiles_.begin(), tiles_.end());
  if (groups_.size() > 1) {
    sharding.add_tiles(std::ssize(groups_));
    sharding.set_last_dim_replicates(true);
  }
  for (size_t tile = 0; tile < groups_[0].size(); ++tile) {
    for (const Ints& group : groups_) sharding.add_devices(group[tile]);
  }
  return sharding;
}

bool Tiling::divides(const hlo::Shape& whole) const {
  return is_whole() || std::ranges::equal(whole.dims(), tiles_, [](int64_t dim, int64_t tiles) {
           return dim % tiles == 0;
         });
}

hlo::Shape Tiling::tile_of(hlo::Shape whole) const {
  if (!divides(whole)) {
    refuse("not supported: cutting an array of [{}] into [{}] tiles, which would be uneven",
           fmt::join(whole.dims(), ","), fmt::join(tiles_, ","));
  }
  for (int d = 0; d < std::ssize(tiles_); ++d) whole.set_dims(d, whole.dims(d) / tiles_[d]);
  return whole;
}

std::string Tiling::config() const {
  std::string text = fmt::format("{}", fmt::join(tiles_, ","));
  for (const Ints& group : groups_) text += fmt::format(",{}", fmt::join(group, ","));
  return text;
}

}  // namespace hlod::pjrt
