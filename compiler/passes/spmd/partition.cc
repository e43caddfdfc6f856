#include "compiler/passes/spmd/partition.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/replicas.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/spmd/appender.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

using hlo::Edge;
using hlo::Sharding;
using hlo::Tiling;
using Tilings = std::vector<Tiling>;

/// The sharding of each of `count` arrays and tokens.
std::vector<const Sharding*> shardings_at(const hlo::Module& module, hlo::ShardingId id,
                                          const Instruction& owner, size_t count) {
  static const hlo::Shardings none(1);
  const hlo::Shardings& given = id == hlo::kNone ? none : module.shardings[id];
  if (given.size() != 1 && given.size() != count) {
    refuse("{}: it has {} shardings for {} arrays and tokens", describe(module, owner),
           given.size(), count);
  }
  std::vector<const Sharding*> each;
  for (size_t i = 0; i < count; ++i) each.push_back(&given[given.size() == 1 ? 0 : i]);
  return each;
}

/// Refuses a sharding that neither cuts `whole` evenly among the partitions nor replicates it.
Tiling checked_tiling(const hlo::Module& module, const Instruction& owner, const Sharding& sharding,
                      const Shape& whole) try {
  if (whole.is_token() || sharding.kind == Sharding::Kind::unknown ||
      sharding.kind == Sharding::Kind::replicated) {
    return {};
  }
  if (sharding.kind == Sharding::Kind::unreadable) refuse("{}", sharding.problem);
  if (sharding.kind != Sharding::Kind::on_mesh) refuse("it is neither tiled nor replicated");
  Tiling tiling = tiling_of(sharding);
  if (tiling.is_whole()) return tiling;
  if (std::ssize(tiling.members) != module.grid.partitions) {
    refuse("it is for {} devices, but there are {} partitions", tiling.members.size(),
           module.grid.partitions);
  }
  const auto divides = [](int64_t count, int64_t size) { return size % count == 0; };
  if (!std::ranges::equal(tiling.tiles, whole.dims, divides)) {
    refuse("cutting {} into [{}] tiles would be uneven", to_string(whole),
           fmt::join(tiling.tiles, ","));
  }
  return tiling;
} catch (const Error& error) {
  refuse("not supported: the sharding of {}: {}", describe(module, owner), error.what());
}

/// The shape of one device's part of a value. `tiling` moves past those that it uses.
const Shape* tile_shape(hlo::Module& module, const Shape* whole, Tilings::const_iterator& tiling) {
  if (whole->is_tuple()) {
    std::vector<const Shape*> members;
    for (const Shape* member : whole->members)
      members.push_back(tile_shape(module, member, tiling));
    return module.shapes.tuple(std::move(members));
  }
  const Ints& tiles = tiling++->tiles;
  Ints dims = whole->dims;
  for (size_t d = 0; d < tiles.size(); ++d) dims[d] /= tiles[d];
  return module.shapes.array(whole->element, dims);
}

/// An unreduced array is a sum that each device holds a term of. Treating one as whole could give
/// the caller wrong terms, wherever in the module it is.
void refuse_unreduced(const hlo::Module& module) {
  const auto check = [&](hlo::ShardingId id, const Instruction& owner) {
    if (id == hlo::kNone) return;
    if (std::ranges::count(module.shardings[id], Sharding::Kind::unreduced, &Sharding::kind) > 0) {
      refuse("not supported: an unreduced sharding, in {}", describe(module, owner));
    }
  };
  for (const hlo::Computation& computation : module.computations) {
    for (const Instruction& in : computation.instructions) check(in.sharding, in);
  }
  check(module.result_sharding, module.entry()[module.entry().root]);
}

/// Whether this is an edge of a manual region at which some array is cut.
bool changes_shape(const hlo::Computation& computation, const Instruction& in) {
  if (edge_of(in) == Edge::none) return false;
  std::vector<const Shape*> arrays;
  for (const Id operand : in.operands) {
    std::ranges::copy(leaves(computation[operand].shape), std::back_inserter(arrays));
  }
  return arrays != leaves(in.shape);
}

/// Only the manual axes cut an array at an edge. Along the others, it stays whole.
Sharding along_manual_axes(Sharding sharding) {
  for (Sharding::Dimension& dim : sharding.dims) {
    std::erase_if(dim.axes, [&](const hlo::AxisRef& ref) {
      return !contains(sharding.manual_axes, ref.axis);
    });
  }
  return sharding;
}

/// The edge keeps its place, and only passes on what the new instructions give.
void rewrite_edge(hlo::Module& module, hlo::Computation& computation, Id id) {
  Instruction edge = computation[id];
  const bool enters = edge_of(edge) == Edge::enter;
  const std::vector<const Shape*> results = leaves_and_tokens(edge.shape);
  if (edge.operands.size() != results.size()) {
    refuse("{}: it needs one operand for each result", describe(module, edge));
  }
  const auto shardings = shardings_at(module, edge.sharding, edge, results.size());
  Appender out(module, computation, edge.origin);
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape* whole = enters ? out.shape(edge.operands[i]) : results[i];
    const Shape* tile = enters ? results[i] : out.shape(edge.operands[i]);
    if (whole == tile) continue;
    const Tilings tiling{checked_tiling(module, edge, along_manual_axes(*shardings[i]), *whole)};
    if (auto next = tiling.begin(); !whole->is_array() || tile_shape(module, whole, next) != tile) {
      refuse("{}: its sharding does not cut {} into tiles of {}", describe(module, edge),
             to_string(*whole), to_string(*tile));
    }
    edge.operands[i] = out.move(enters ? hlo::CustomCallKind::shard : hlo::CustomCallKind::assemble,
                                tiling[0], edge.operands[i], results[i]);
  }
  edge.op = edge.shape->is_tuple() ? Op::tuple : Op::copy;
  edge.attributes = {};
  computation.instructions[id] = std::move(edge);
}

void rewrite_edges(hlo::Module& module) {
  for (hlo::Computation& computation : module.computations) {
    const Id size = computation.size();
    for (Id id = 0; id < size; ++id) {
      if (changes_shape(computation, computation[id])) rewrite_edge(module, computation, id);
    }
    if (computation.size() > size) restore_order(module, computation);
  }
}

/// The first instruction whose result can differ between devices, or null.
const Instruction* find_per_device(const hlo::Module& module) {
  for (const hlo::Computation& computation : module.computations) {
    for (const Instruction& in : computation.instructions) {
      if (is_collective(in.op) || in.op == Op::replica_id || in.op == Op::partition_id ||
          changes_shape(computation, in)) {
        return &in;
      }
    }
  }
  return nullptr;
}

EntryTilings choose_tilings(const hlo::Module& module, const std::vector<bool>& open_results) {
  const hlo::Computation& entry = module.entry();
  const auto tilings = [&](const Instruction& owner, const std::vector<const Sharding*>& given) {
    Tilings all;
    for (const Shape* leaf : leaves_and_tokens(owner.shape)) {
      const Sharding* sharding = given[all.size()];
      all.push_back(sharding ? checked_tiling(module, owner, *sharding, *leaf) : Tiling());
    }
    return all;
  };
  const auto declared = [&](hlo::ShardingId id, const Instruction& owner) {
    return shardings_at(module, id, owner, leaves_and_tokens(owner.shape).size());
  };

  EntryTilings chosen;
  for (const Id id : entry.parameters) {
    chosen.parameters.push_back(tilings(entry[id], declared(entry[id].sharding, entry[id])));
  }
  const Instruction& root = entry[entry.root];
  std::vector<const Sharding*> results =
      declared(module.result_sharding != hlo::kNone ? module.result_sharding : root.sharding, root);
  std::vector<GuessedSharding> guessed;
  if (std::ranges::count(open_results, true) > 0) {
    guessed = propagate_shardings(module).results;
    for (size_t i = 0; i < results.size(); ++i) {
      const bool is_open = open_results[std::min(i, open_results.size() - 1)];
      if (is_open && product(results[i]->tiles()) == 1) results[i] = guessed[i].get();
    }
  }
  chosen.results = tilings(root, results);
  return chosen;
}

/// Makes a new entry, which takes and gives tiles and calls the old one on whole arrays.
class EntryWrapper {
 public:
  explicit EntryWrapper(hlo::Module& module)
      : module_(module),
        old_entry_(static_cast<hlo::ComputationId>(module.computations.size()) - 1),
        result_(module.entry()[module.entry().root].shape),
        origin_(module.entry()[module.entry().root].origin) {}

  void wrap(const EntryTilings& tilings, bool runs_everywhere) && {
    hlo::Computation entry;
    Appender out(module_, entry, origin_);
    Ids arguments;
    for (const Id id : module_.entry().parameters) {
      const Instruction& old = module_.entry()[id];
      const Tilings& own = tilings.parameters[arguments.size()];
      auto next = own.begin();
      const Id tiles = out.parameter(tile_shape(module_, old.shape, next), old.origin);
      const std::vector<const Shape*> wholes = leaves_and_tokens(old.shape);
      size_t leaf = 0;
      arguments.push_back(out.map_leaves(tiles, [&](Id tile) {
        const size_t i = leaf++;
        return out.move(hlo::CustomCallKind::assemble, own[i], tile, wholes[i]);
      }));
    }
    const Id results = runs_everywhere ? call_old_entry(out, std::move(arguments))
                                       : call_on_first_partition(out, std::move(arguments));
    auto next = tilings.results.begin();
    entry.root = out.map_leaves(results, [&](Id whole) {
      const Tiling& own = *next;
      return out.move(hlo::CustomCallKind::shard, own, whole,
                      tile_shape(module_, out.shape(whole), next));
    });
    module_.computations.push_back(std::move(entry));
  }

 private:
  Id call_old_entry(Appender& out, Ids arguments) const {
    return out.add({Op::call, result_, std::move(arguments), {}, {old_entry_}});
  }

  /// The devices share one machine's cores, so it would only waste time for each to do all the
  /// work. The first does it, and broadcasts the results.
  Id call_on_first_partition(Appender& out, Ids arguments) {
    const Id all = out.tuple(std::move(arguments));
    const Id none = out.tuple({});
    const hlo::ComputationId work = add_branch(out.shape(all), [&](Appender& branch, Id given) {
      return call_old_entry(branch, branch.members(given));
    });
    const hlo::ComputationId idle =
        add_branch(out.shape(none), [&](Appender& branch, Id) { return branch.zeros(result_); });

    const Id self = out.add({Op::partition_id, module_.shapes.scalar(ElementType::u32)});
    const Id choice = out.add({Op::convert, module_.shapes.scalar(ElementType::s32), {self}});
    const Id own = out.add({Op::conditional, result_, {choice, all, none}, {}, {work, idle}});
    return out.map_leaves(own, [&](Id x) {
      if (out.shape(x)->is_token()) return x;
      return out.add(
          {Op::collective_broadcast, out.shape(x), {x}, {{Attr::across_partitions, {1}}}});
    });
  }

  hlo::ComputationId add_branch(const Shape* parameter,
                                const std::function<Id(Appender&, Id)>& make_root) {
    hlo::Computation branch;
    Appender out(module_, branch, origin_);
    branch.root = make_root(out, out.parameter(parameter));
    module_.computations.push_back(std::move(branch));
    return static_cast<hlo::ComputationId>(module_.computations.size()) - 1;
  }

  hlo::Module& module_;
  const hlo::ComputationId old_entry_;
  const Shape* const result_;
  const hlo::OriginId origin_;
};

}  // namespace

EntryTilings partition(hlo::Module& module, const std::vector<bool>& open_results) {
  refuse_unreduced(module);
  EntryTilings tilings = choose_tilings(module, open_results);
  cut_partitioned_callbacks(module);
  const bool runs_everywhere =
      find_per_device(module) || calls_host(module) || calls_beyond_first_partition(module);
  if (runs_everywhere) {
    share_replicated_rng(module);
    pin_foreign_calls(module);
  }
  rewrite_edges(module);
  EntryWrapper(module).wrap(tilings, runs_everywhere);
  number_devices(module);
  hlo::verify(module);
  return tilings;
}

void partition_keeping_shapes(hlo::Module& module) {
  const hlo::Grid grid = module.grid;
  if (grid.partitions == 1) return;
  const Instruction* per_device = find_per_device(module);
  if (!per_device) {
    module.grid = {};
    return;
  }
  if (grid.replicas < 1 || grid.replicas > hlo::kMostReplicas / grid.partitions) {
    refuse(
        "the module has replica_count={} and num_partitions={}, but {} can run on only 1 to {} "
        "devices",
        grid.replicas, grid.partitions, describe(module, *per_device), hlo::kMostReplicas);
  }
  refuse_unreduced(module);
  share_replicated_rng(module);
  pin_foreign_calls(module);
  rewrite_edges(module);
  number_devices(module);
  hlo::verify(module);
}

}  // namespace hlod::passes
