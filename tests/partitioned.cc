#include "tests/partitioned.h"

#include <fmt/format.h>

#include <cstring>

#include "compiler/read/read.h"
#include "proto/signature.pb.h"

namespace hlod::testing {
namespace {

using hlo_proto::Sharding;

/// Where a partition's tile lies in the whole array.
struct TileOf {
  TileOf(const ArrayType& whole, const Sharding& sharding, int partition)
      : whole(whole), tile(whole), start(whole.rank()) {
    if (sharding.kind() == Sharding::REPLICATED) return;
    int64_t place = std::ranges::find(sharding.devices(), partition) - sharding.devices().begin();
    for (int d = sharding.tiles_size(); d-- > 0; place /= sharding.tiles(d)) {
      if (d >= whole.rank()) continue;
      tile.dims[d] = (whole.dims[d] + sharding.tiles(d) - 1) / sharding.tiles(d);
      start[d] = place % sharding.tiles(d) * tile.dims[d];
    }
  }

  /// Calls `visit` with the offsets of each element that is not padding, in the tile and the whole.
  void for_each_element(const std::function<void(int64_t, int64_t)>& visit) const {
    const int size = byte_size(whole.element);
    reference::for_each_index(tile.dims, [&](const Ints& index) {
      Ints global = index;
      for (int d = 0; d < whole.rank(); ++d) {
        if ((global[d] += start[d]) >= whole.dims[d]) return;
      }
      visit(reference::position_of(index, tile.dims) * size,
            reference::position_of(global, whole.dims) * size);
    });
  }

  ArrayType whole, tile;
  Ints start;
};

Array cut(const Array& x, const TileOf& place) {
  const bool has_spare_bits = x.type.element == ElementType::pred || is_sub_byte(x.type.element);
  Array tile{place.tile, std::string(place.tile.bytes(), has_spare_bits ? '\1' : '\xff')};
  place.for_each_element([&](int64_t in_tile, int64_t in_whole) {
    std::memcpy(&tile.bytes[in_tile], &x.bytes[in_whole], byte_size(x.type.element));
  });
  return tile;
}

Array overwritten(Array x, const Array& tile, const TileOf& place) {
  if (tile.type != place.tile) return tile;
  place.for_each_element([&](int64_t in_tile, int64_t in_whole) {
    std::memcpy(&x.bytes[in_whole], &tile.bytes[in_tile], byte_size(x.type.element));
  });
  return x;
}

/// Appends the sharding of each of a shape's arrays.
void list_shardings(const hlo::Shape* shape, const Sharding& sharding, std::vector<Sharding>& all) {
  int number = 0;
  for (const hlo::Shape* leaf : leaves_and_tokens(shape)) {
    const Sharding& own = shape->is_tuple() ? sharding.members(number++) : sharding;
    if (leaf->is_array()) all.push_back(own);
  }
}

}  // namespace

std::string partitioned_disagreement(std::string_view module, const compiler::Options& options,
                                     std::string_view plain, compiler::KernelStore* kernels) {
  v1::Signature signature;
  signature.ParseFromString(compiler::Compilation(module, options).signature());
  const hlo::Module whole = hlo::read_module(plain);
  const hlo::Computation& entry = whole.entry();
  std::vector<ArrayType> types;
  std::vector<Sharding> taken, given;
  for (int i = 0; i < std::ssize(entry.parameters); ++i) {
    const hlo::Shape* shape = entry[entry.parameters[i]].shape;
    for (const hlo::Shape* leaf : leaves(shape)) types.push_back(*leaf);
    list_shardings(shape, signature.parameter_shardings(i), taken);
  }
  list_shardings(entry[entry.root].shape, signature.result_sharding(), given);

  const Executable executable = compile(module, options, kernels);
  std::vector<Arrays> inputs, expected;
  for (int replica = 0; replica < executable.replicas() / options.partitions; ++replica) {
    const Arrays arguments = sample_inputs(types, replica);
    expected.push_back(reference_results(plain, arguments));
    for (int partition = 0; partition < options.partitions; ++partition) {
      Arrays& own = inputs.emplace_back();
      for (const Array& x : arguments)
        own.push_back(cut(x, {x.type, taken[own.size()], partition}));
    }
  }
  const std::vector<Arrays> results = run_replicas(executable, inputs);
  for (int device = 0; device < executable.replicas(); ++device) {
    const Arrays& due = expected[device / options.partitions];
    Arrays actual;
    for (size_t i = 0; i < due.size(); ++i) {
      actual.push_back(overwritten(due[i], results[device][i],
                                   {due[i].type, given[i], device % options.partitions}));
    }
    const std::string found = difference(actual, due, Zeros::alike);
    if (!found.empty())
      return fmt::format("at {}, on device {}: {}", label(options), device, found);
  }
  return "";
}

}  // namespace hlod::testing
