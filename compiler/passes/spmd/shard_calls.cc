// Expands hlod.Shard, by which a replica takes its tile of an array that it holds whole, and
// hlod.Assemble, by which the replicas put their tiles together again. Only the modules that stored
// executables carry have these calls.

#include <algorithm>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "runtime/kernels/odometer.h"

namespace hlod::passes {

Id expand_shard(Builder& b, const Instruction& in) {
  const auto [tiles, members, terms] = hlo::tiling_of(in);
  const Ints& dims = in.shape->dims;
  const int64_t replicas = std::ssize(members);
  std::vector<Ints> starts(dims.size(), Ints(replicas));
  Ints tile(dims.size());
  for (const int64_t replica : members) {
    for (size_t d = 0; d < dims.size(); ++d) starts[d][replica] = tile[d] * dims[d];
    advance(tile.data(), tiles);
  }

  const Id self = b.add({Op::replica_id, b.array(ElementType::u32, {})});
  const auto own = [&](const Ints& table) {
    const Id all = b.constant(b.array(ElementType::s64, Ints{replicas}),
                              {reinterpret_cast<const char*>(table.data()), table.size() * 8});
    return b.reshape(b.add({Op::dynamic_slice,
                            b.array(ElementType::s64, Ints{1}),
                            {all, self},
                            {{Attr::slice_sizes, {1}}}}),
                     {});
  };
  Ids operands = in.operands;
  for (size_t d = 0; d < dims.size(); ++d) {
    operands.push_back(tiles[d] == 1 ? b.splat(ElementType::s64, {}, 0) : own(starts[d]));
  }
  return b.add({Op::dynamic_slice, in.shape, operands, {{Attr::slice_sizes, dims}}});
}

Id expand_assemble(Builder& b, const Instruction& in) {
  const auto [tiles, members, terms] = hlo::tiling_of(in);
  const Ints& dims = b.shape(in.operands[0]).dims;
  const int64_t count = product(tiles);
  Ints peers(members.size() * count);
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    std::ranges::copy(IntSpan(members).subspan(i - i % count, count),
                      peers.begin() + members[i] * count);
  }
  const Id all = b.add({Op::exchange,
                        b.array(in.shape->element, joined({{count}, dims})),
                        {b.reshape(in.operands[0], joined({{1}, dims}))},
                        {{Attr::peers, peers},
                         {Attr::chunks, Ints(peers.size())},
                         {Attr::collective, {static_cast<int64_t>(Op::all_gather)}}}});

  Ints interleaved;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    interleaved.insert(interleaved.end(), {d, d + std::ssize(dims)});
  }
  const Id grid = b.reshape(all, joined({tiles, dims}));
  return b.reshape(b.transpose(grid, interleaved), in.shape->dims);
}

}  // namespace hlod::passes
