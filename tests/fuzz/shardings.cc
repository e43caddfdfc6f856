// Annotates a random module with random shardings, which must not change its results.

#include <fmt/ranges.h>

#include <algorithm>

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

class Annotator {
 public:
  explicit Annotator(uint64_t seed)
      : rng_(~seed),
        mesh_(rng_.among<Ints>({{2}, {3}, {2, 2}, {2, 2}, {2, 2}, {2, 3}, {2, 2, 2}})) {}

  int partitions() const { return static_cast<int>(product(mesh_)); }

  void annotate(Computation& computation, bool is_entry) {
    for (int id = 0; id < std::ssize(computation.lines); ++id) {
      Line& line = computation.lines[id];
      for (Computation& body : line.bodies) annotate(body, false);
      const bool is_argument = is_entry && line.op == "parameter";
      if (line.type.starts_with('(') || line.type.starts_with("token") ||
          (is_argument ? rng_.one_in(5) : !rng_.one_in(4)))
        continue;
      // Only whole numbers that wrap around add up to the same from any terms.
      const bool may_be_unreduced =
          !is_argument && line.type.starts_with("s32") && computation.results != std::vector{id};
      const int rank =
          line.type.ends_with("[]") ? 0 : 1 + static_cast<int>(std::ranges::count(line.type, ','));
      line.attributes += (line.attributes.empty() ? "" : ", ") + sharding(rank, may_be_unreduced);
    }
  }

 private:
  /// Gives each axis of the mesh to a dimension, or to the terms, or to the copies.
  std::string sharding(int rank, bool may_be_unreduced) {
    const int terms = rank, copies = rank + 1;
    std::vector<Ints> axes(rank + 2);
    for (const int64_t axis : rng_.shuffled(counting(std::ssize(mesh_)))) {
      const bool cuts = rank > 0 && !rng_.one_in(4);
      axes[cuts                                 ? rng_.below(rank)
           : may_be_unreduced && rng_.one_in(2) ? terms
                                                : copies]
          .push_back(axis);
    }
    Ints tiles, order;
    for (const Ints& own : axes) {
      tiles.push_back(product(picked(mesh_, own)));
      order = joined({order, own});
    }
    const std::string devices =
        rng_.one_in(10) ? fmt::format("{}", fmt::join(rng_.shuffled(counting(partitions())), ","))
                        : fmt::format("<=[{}]T({})", fmt::join(mesh_, ","), fmt::join(order, ","));
    return fmt::format("sharding={{devices=[{}]{} last_tile_dims={{unreduced, replicated}}}}",
                       fmt::join(tiles, ","), devices);
  }

  Random rng_;
  Ints mesh_;
};

}  // namespace

Computation generate_sharded(uint64_t seed) {
  Computation computation = generate(seed);
  if (computation.replicas > 1) return computation;
  Annotator annotator(seed);
  annotator.annotate(computation, true);
  computation.partitions = annotator.partitions();
  return computation;
}

}  // namespace hlod::fuzz
