#pragma once

#include <optional>
#include <string>

#include "runtime/abi/array_type.h"
#include "sdk/pjrt/module.h"

namespace hlod::pjrt {

/// How an array is cut among a program's partitions. By default, each holds it whole.
class Tiling {
 public:
  Tiling() = default;
  /// `owners` lists the partitions that hold each tile, tile after tile in row-major order.
  Tiling(Ints tiles, IntSpan owners);

  /// Nothing for a sharding that says no such thing, such as "manual".
  static std::optional<Tiling> of(const pb::Sharding& sharding);
  pb::Sharding sharding() const;

  bool is_whole() const { return tiles_.empty(); }
  const Ints& tiles() const { return tiles_; }
  bool divides(const hlo::Shape& whole) const;
  hlo::Shape tile_of(hlo::Shape whole) const;

  /// For the custom calls hlod.Shard and hlod.Assemble. Equal tilings give equal text.
  std::string config() const;

 private:
  Ints tiles_;
  std::vector<Ints> groups_;  ///< Each holds the array once.
};

/// The places in an array of `dims`, in the row-major order of its transpose by `order`.
Ints places_when_transposed(IntSpan dims, IntSpan order);

}  // namespace hlod::pjrt
