#include "compiler/passes/spmd/emit/device.h"

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {

Term Device::by_position(const Axes& along, int64_t step, int64_t first, ElementType type) {
  if (along.empty() || step == 0) return scalar(type, static_cast<double>(first));
  Ints table = axes.positions(along);
  for (int64_t& entry : table) entry = first + step * entry;
  const Id all = b.constant(b.array(ElementType::s64, Ints{std::ssize(table)}),
                            {reinterpret_cast<const char*>(table.data()), table.size() * 8});
  const Id self = b.add({Op::partition_id, b.array(ElementType::u32, {})});
  return dynamic_slice(term(all), 0, term(self), 1).reshape({}).to(type);
}

Term Device::indices(IntSpan dims, int64_t dim, const Axes& along, int64_t step, int64_t first) {
  const int64_t farthest = std::abs(first) + std::abs(step) * axes.count(along) + dims[dim];
  const ElementType type = farthest < INT32_MAX ? ElementType::s32 : ElementType::s64;
  const Term within = Term::iota(b, type, dims, dim);
  return within + by_position(along, step, first, type);
}

Term Device::mask_padding(const Term& x, int64_t dim, const Axes& along, int64_t size,
                          const Term& fill) {
  if (x.dims()[dim] * axes.count(along) == size) return x;
  return where(indices(x.dims(), dim, along, x.dims()[dim]) < size, x, fill);
}

Term Device::on_first(const Axes& along, const Term& x, const Term& other) {
  return along.empty() || x.id() == other.id() ? x : where(by_position(along, 1) == 0, x, other);
}

Term Device::resize(const Term& x, int64_t dim, int64_t size) {
  if (size <= x.dims()[dim]) return x.slice(dim, 0, size);
  return x.pad(dim, 0, size - x.dims()[dim], scalar(x.type(), 0).id());
}

Ids Device::starts_at(const Term& x, int64_t dim, const Term& start) {
  Ids starts(x.rank(), scalar(start.type(), 0).id());
  starts[dim] = start.id();
  return starts;
}

Term Device::dynamic_slice(const Term& x, int64_t dim, const Term& start, int64_t size) {
  Ints sizes = x.dims();
  if (std::exchange(sizes[dim], size) == size) return x;
  Ids operands = starts_at(x, dim, start);
  operands.insert(operands.begin(), x.id());
  return term(
      b.add({Op::dynamic_slice, b.array(x.type(), sizes), operands, {{Attr::slice_sizes, sizes}}}));
}

Term Device::take(const Term& x, int64_t dim, const Term& indices) {
  if (x.dims()[dim] == 1) return x.at(dim, 0).repeat(dim, indices.dims()[0]);
  Ints dims = x.dims(), sizes = dims;
  dims[dim] = indices.dims()[0];
  sizes[dim] = 1;
  return term(b.add({Op::gather,
                     b.array(x.type(), dims),
                     {x.id(), indices.id()},
                     {{Attr::window_dims, other_dims(x.rank(), Ints{dim})},
                      {Attr::collapsed_dims, {dim}},
                      {Attr::index_map, {dim}},
                      {Attr::index_vector_dim, {1}},
                      {Attr::slice_sizes, sizes}}}));
}

Term Device::dynamic_update(const Term& x, int64_t dim, const Term& start, const Term& update) {
  Ids operands = starts_at(x, dim, start);
  operands.insert(operands.begin(), {x.id(), update.id()});
  return term(b.add({Op::dynamic_update_slice, &b.shape(x.id()), operands}));
}

hlo::ComputationId Device::reducer(Op fold, ElementType type) {
  const auto [entry, is_new] = reducers_.try_emplace({fold, type});
  if (is_new) {
    entry->second = b.combiner(fold, type);
    return_bare_scalar(b.module().computations.back());
  }
  return entry->second;
}

/// Each replica has arrays of its own, so its partitions form groups of their own.
Term Device::collective(Op op, const Term& x, IntSpan dims, const hlo::Groups& partitions,
                        hlo::Attributes attributes, std::optional<Op> fold) {
  const hlo::Grid& grid = b.module().grid;
  hlo::Groups devices;
  for (int64_t replica = 0; replica < grid.replicas; ++replica) {
    for (const Ints& group : partitions) {
      for (int64_t& member : devices.emplace_back(group)) member += replica * grid.partitions;
    }
  }
  set_groups(attributes, devices);
  if (op == Op::collective_permute) {
    attributes = {{Attr::source_targets, attributes.list(Attr::group_members)}};
  }
  attributes.set(Attr::device_ids, {1});
  Instruction in{op, b.array(x.type(), dims), {x.id()}, std::move(attributes)};
  if (fold) in.calls = {reducer(*fold, x.type())};
  return term(b.add(std::move(in)));
}

Term Device::all_gather(const Term& x, int64_t dim, const Group& group) {
  Ints dims = x.dims();
  dims[dim] *= axes.count(group.along);
  return collective(Op::all_gather, x, dims, axes.groups(group.along, group.fixed),
                    {{Attr::dimensions, {dim}}});
}

Term Device::all_reduce(const Term& x, Op fold, const Group& group) {
  return collective(Op::all_reduce, x, x.dims(), axes.groups(group.along, group.fixed), {}, fold);
}

Term Device::reduce_scatter(const Term& x, int64_t dim, Op fold, const Group& group) {
  Ints dims = x.dims();
  dims[dim] /= axes.count(group.along);
  return collective(Op::reduce_scatter, x, dims, axes.groups(group.along, group.fixed),
                    {{Attr::dimensions, {dim}}}, fold);
}

Term Device::all_to_all(const Term& x, int64_t split_dim, int64_t joined_dim, const Group& group) {
  const int64_t members = axes.count(group.along);
  Ints chunks = x.dims();
  chunks[split_dim] /= members;
  Ints result = chunks;
  result[joined_dim] *= members;
  chunks.insert(chunks.begin() + split_dim, members);
  const Term arrived =
      collective(Op::all_to_all, x.reshape(chunks), chunks, axes.groups(group.along, group.fixed),
                 {{Attr::dimensions, {split_dim}}});
  Ints order = other_dims(x.rank() + 1, Ints{split_dim});
  order.insert(order.begin() + joined_dim, split_dim);
  return term(b.transpose(arrived.id(), order)).reshape(result);
}

Term Device::permute(const Term& x, const hlo::Groups& pairs) {
  if (pairs.empty()) return x.filled(0);
  return collective(Op::collective_permute, x, x.dims(), pairs);
}

Term Device::permute(const Term& x, const Group& group,
                     const std::function<int64_t(int64_t)>& source) {
  hlo::Groups pairs;
  for (const Ints& members : axes.groups(group.along, group.fixed)) {
    for (int64_t t = 0; t < std::ssize(members); ++t) {
      const int64_t from = source(t);
      if (from >= 0 && from < std::ssize(members)) pairs.push_back({members[from], members[t]});
    }
  }
  return permute(x, pairs);
}

Term Device::broadcast(const Term& x, const hlo::Groups& groups) {
  return collective(Op::collective_broadcast, x, x.dims(), groups);
}

}  // namespace hlod::spmd
