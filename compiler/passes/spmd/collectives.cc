// The runtime only moves chunks between replicas. A reduce-scatter is an all-to-all and a local
// reduction, and an all-reduce is that and an all-gather. So each element is reduced in the
// group's order, and every replica gets the same bits. A collective's operands travel
// together: that saves round trips, and keeps the order that torch_xla states by an extra operand.

#include <map>
#include <ranges>
#include <set>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/fusion/scalar_lowering.h"
#include "support/error.h"
#include "support/sha256.h"

namespace hlod::passes {
namespace {

using Groups = std::vector<Ints>;
constexpr int64_t kNobody = -1;

/// One collective instruction, whose Attr::peers lists all the replicas.
class Collective {
 public:
  Collective(Builder& b, const Instruction& in)
      : b_(b), in_(in), replicas_(std::ssize(in.attributes.list(Attr::peers))) {}

  Id all_reduce() {
    const Groups all = groups();
    std::set<size_t> sizes;
    for (const Ints& group : all) sizes.insert(group.size());
    const auto reduce = [&](Id x) {
      // Groups may differ in size. Each size has its turn, and a replica keeps its own result.
      Id result = hlo::kNone;
      for (const size_t size : sizes) {
        Groups some = all;
        std::erase_if(some, [&](const Ints& group) { return group.size() != size; });
        const Id reduced = all_reduce(x, some);
        result = result == hlo::kNone ? reduced : select_members(some, reduced, result);
      }
      return result;
    };
    return together([&](Id x, const Shape&) { return flat(x); }, reduce,
                    [&](Id part, const Shape& result) { return b_.reshape(part, result.dims); });
  }

  Id all_gather() {
    const Groups all = groups();
    const int64_t size = std::ssize(all[0]);
    return together(
        [&](Id x, const Shape& result) {
          require_group_size(all, result.dims[dimension()], b_.shape(x).dims[dimension()]);
          return flat(x);
        },
        [&](Id packed) { return gather_from(all, packed); },
        [&](Id part, const Shape& result) {
          Ints dims = joined({{size}, result.dims});
          dims[1 + dimension()] /= size;
          return unstack(b_.reshape(part, dims), result);
        });
  }

  Id reduce_scatter() {
    const Groups all = groups();
    const int64_t size = std::ssize(all[0]);
    return together(
        [&](Id x, const Shape& result) {
          require_group_size(all, b_.shape(x).dims[dimension()], result.dims[dimension()]);
          return b_.reshape(stack(x, size), Ints{size, result.elements()});
        },
        [&](Id packed) { return combine(swap_chunks(all, packed)); },
        [&](Id part, const Shape& result) { return b_.reshape(part, result.dims); });
  }

  Id all_to_all() {
    const Groups all = groups();
    const int64_t size = std::ssize(all[0]);
    if (in_.shape->is_array()) {
      const int64_t whole = in_.shape->dims[dimension()];
      require_group_size(all, whole, whole / size);
      return unstack(swap_chunks(all, stack(in_.operands[0], size)), *in_.shape);
    }
    require_group_size(all, std::ssize(in_.operands), 1);
    const Shape& piece = b_.shape(in_.operands[0]);
    Ids pieces;
    for (const Id x : in_.operands) pieces.push_back(b_.reshape(x, joined({{1}, piece.dims})));
    const Id received =
        swap_chunks(all, b_.add({Op::concatenate,
                                 b_.array(piece.element, joined({{size}, piece.dims})),
                                 pieces,
                                 {{Attr::dimensions, {0}}}}));
    for (int64_t i = 0; i < size; ++i) pieces[i] = chunk(received, i);
    return b_.tuple(std::move(pieces));
  }

  Id permute() {
    Ints peers(replicas_, kNobody);
    const Ints& pairs = in_.attributes.list(Attr::source_targets);
    for (size_t i = 0; i < pairs.size(); i += 2) {
      for (const Ints& pair : in_replicas({pairs[i], pairs[i + 1]})) peers[pair[1]] = pair[0];
    }
    return receive_whole(peers);
  }

  Id broadcast() {
    Ints peers(replicas_, kNobody);
    for (const Ints& group : listed_groups()) {
      for (const int64_t member : group) peers[member] = group[0];
    }
    return receive_whole(peers);
  }

 private:
  template <class... Args>
  [[noreturn]] void complain(fmt::format_string<Args...> message, Args&&... args) const {
    refuse("{}: {}", describe(b_.module(), in_), fmt::format(message, std::forward<Args>(args)...));
  }

  /// The lists of replicas that a list of ids stands for. Each replica is one partition here,
  /// since the reader has rewritten a module that has more.
  Groups in_replicas(const Ints& ids) const {
    if (in_.attributes.number(Attr::across_partitions) == 0) {
      for (const int64_t id : ids) {
        if (id < replicas_) continue;
        complain("it names replica {}, but the module is compiled for {} replica{}", id, replicas_,
                 replicas_ == 1 ? "" : "s");
      }
      return {ids};
    }
    if (const int64_t last = std::ranges::max(ids); last > 0) {
      complain(
          "it names partition {}, but the module has one. To run several, pass the module as text, "
          "with num_partitions=N on its HloModule line",
          last);
    }
    Groups alone;
    for (const int64_t replica : counting(replicas_)) alone.emplace_back(ids.size(), replica);
    return alone;
  }

  Groups listed_groups() const {
    IntSpan members = in_.attributes.list(Attr::group_members);
    if (members.empty()) {
      return in_replicas(counting(in_.attributes.number(Attr::across_partitions) ? 1 : replicas_));
    }
    Groups all;
    for (const int64_t size : in_.attributes.list(Attr::group_sizes)) {
      for (Ints& group : in_replicas({members.begin(), members.begin() + size})) {
        all.push_back(std::move(group));
      }
      members = members.subspan(size);
    }
    return all;
  }

  /// Groups that leave no replica out.
  Groups groups() const {
    Groups all = listed_groups();
    size_t members = 0;
    for (const Ints& group : all) members += group.size();
    if (members != static_cast<size_t>(replicas_)) {
      complain("its groups hold {} replicas, but the module is compiled for {}", members,
               replicas_);
    }
    return all;
  }

  void require_group_size(const Groups& all, int64_t whole, int64_t part) const {
    for (const Ints& group : all) {
      if (part * std::ssize(group) == whole && group.size() == all[0].size()) continue;
      complain("a group of {} replicas cannot share {} in parts of {}", group.size(), whole, part);
    }
  }

  template <class Make>
  Id each_operand(const Make& make) {
    if (in_.shape->is_array()) return make(in_.operands[0], *in_.shape);
    Ids results;
    for (const Id x : in_.operands) results.push_back(make(x, *in_.shape->members[results.size()]));
    return b_.tuple(std::move(results));
  }

  /// Packs the operands, joins those of one type along their last dimension, moves that, and
  /// unpacks each one's part of what arrives.
  template <class Pack, class Move, class Unpack>
  Id together(const Pack& pack, const Move& move, const Unpack& unpack) {
    if (in_.shape->is_array()) return unpack(move(pack(in_.operands[0], *in_.shape)), *in_.shape);
    const auto& shapes = in_.shape->members;
    std::map<ElementType, std::vector<size_t>> by_type;
    for (size_t i = 0; i < shapes.size(); ++i) by_type[shapes[i]->element].push_back(i);
    Ids results(shapes.size());
    for (const auto& members : std::views::values(by_type)) {
      Ids packed;
      for (const size_t i : members) packed.push_back(pack(in_.operands[i], *shapes[i]));
      const Id arrived = move(side_by_side(packed));
      Ints starts(b_.shape(arrived).rank()), limits = b_.shape(arrived).dims;
      for (size_t j = 0; j < members.size(); ++j) {
        limits.back() = starts.back() + b_.shape(packed[j]).dims.back();
        results[members[j]] = unpack(b_.slice(arrived, starts, limits), *shapes[members[j]]);
        starts.back() = limits.back();
      }
    }
    return b_.tuple(std::move(results));
  }

  Id side_by_side(const Ids& parts) {
    if (parts.size() == 1) return parts[0];
    const Shape& first = b_.shape(parts[0]);
    Ints dims = first.dims;
    dims.back() = 0;
    for (const Id part : parts) dims.back() += b_.shape(part).dims.back();
    return b_.add({Op::concatenate,
                   b_.array(first.element, dims),
                   parts,
                   {{Attr::dimensions, {first.rank() - 1}}}});
  }

  Id flat(Id x) { return b_.reshape(x, Ints{b_.shape(x).elements()}); }

  int64_t dimension() const { return in_.attributes.number(Attr::dimensions); }

  /// `x` has one dimension.
  Id all_reduce(Id x, const Groups& all) {
    const Shape& shape = b_.shape(x);
    const int64_t size = std::ssize(all[0]);
    // A small array is quicker to reduce on every replica than to wait for a second exchange.
    constexpr int64_t kSmallBytes = 16 << 10;
    if (shape.bytes() * size <= kSmallBytes) return combine(gather_from(all, x));
    const int64_t each = (shape.elements() + size - 1) / size;
    const Id padded =
        b_.pad(x, b_.splat(shape.element, {}, 0), {0}, {each * size - shape.elements()}, {0});
    const Id own = combine(swap_chunks(all, b_.reshape(padded, Ints{size, each})));
    return b_.slice(flat(gather_from(all, own)), {0}, shape.dims);
  }

  /// Cuts the collective's dimension into `count` chunks, and puts their number first.
  Id stack(Id x, int64_t count) {
    Ints dims = b_.shape(x).dims;
    dims[dimension()] /= count;
    dims.insert(dims.begin() + dimension(), count);
    return b_.transpose(b_.reshape(x, dims), chunks_first(std::ssize(dims)));
  }

  Id unstack(Id chunks, const Shape& result) {
    return b_.reshape(b_.transpose(chunks, inverse(chunks_first(result.rank() + 1))), result.dims);
  }

  Ints chunks_first(int64_t rank) const {
    return joined({{dimension()}, other_dims(static_cast<int>(rank), Ints{dimension()})});
  }

  Id chunk(Id chunks, int64_t number) {
    Ints starts(b_.shape(chunks).rank()), limits = b_.shape(chunks).dims;
    starts[0] = number;
    limits[0] = number + 1;
    return b_.reshape(b_.slice(chunks, starts, limits), IntSpan(limits).subspan(1));
  }

  /// Reduces the chunks with the collective's computation, which comes with no initial value.
  Id combine(Id chunks) {
    Id total = chunk(chunks, 0);
    const Shape& result = b_.shape(total);
    const hlo::Computation& reducer = b_.module().computations[in_.calls[0]];
    const ElementType type = reducer[reducer.parameters[0]].shape->element;
    // One reducer may serve operands of several types, and 16-bit floats are best summed wide.
    const std::optional<Op> plain = plan::as_plain_op(reducer);
    const bool is_half = is_float(result.element) && byte_size(result.element) == 2;
    const ElementType working = !plain ? type : is_half ? ElementType::f32 : result.element;
    total = b_.convert(total, working);
    for (int64_t i = 1; i < b_.shape(chunks).dims[0]; ++i) {
      const Ids pair = {total, b_.convert(chunk(chunks, i), working)};
      total = plain ? b_.elementwise(*plain, pair)
                    : b_.add({Op::map, &b_.shape(total), pair, {}, in_.calls});
    }
    return b_.convert(total, result.element);
  }

  /// Chunk j of the result is the whole of member j's `x`.
  Id gather_from(const Groups& all, Id x) {
    return exchange_within(all, b_.reshape(x, joined({{1}, b_.shape(x).dims})), false);
  }

  /// Chunk j of member i's result is chunk i of member j's.
  Id swap_chunks(const Groups& all, Id chunks) { return exchange_within(all, chunks, true); }

  Id exchange_within(const Groups& all, Id chunks, bool own_chunk) {
    const int64_t size = std::ssize(all[0]);
    Ints peers(replicas_ * size, kNobody), numbers(peers.size());
    for (const Ints& group : all) {
      for (int64_t i = 0; i < size; ++i) {
        std::ranges::copy(group, peers.begin() + group[i] * size);
        std::fill_n(numbers.begin() + group[i] * size, size, own_chunk ? i : 0);
      }
    }
    return exchange(chunks, std::move(peers), std::move(numbers));
  }

  Id receive_whole(const Ints& peers) {
    return each_operand([&](Id x, const Shape& shape) {
      const Id one_chunk = b_.reshape(x, joined({{1}, shape.dims}));
      return b_.reshape(exchange(one_chunk, peers, Ints(replicas_)), shape.dims);
    });
  }

  Id exchange(Id chunks, Ints peers, Ints numbers) {
    if (peers == counting(replicas_)) return chunks;
    Ints dims = b_.shape(chunks).dims;
    dims[0] = std::ssize(peers) / replicas_;
    Instruction step{Op::exchange,
                     b_.array(b_.shape(chunks).element, dims),
                     {chunks},
                     {{Attr::peers, std::move(peers)}, {Attr::chunks, std::move(numbers)}}};
    step.attributes.set(Attr::index, {signature(step)});
    step.attributes.set(Attr::collective, {static_cast<int64_t>(in_.op)});
    return b_.add(std::move(step));
  }

  /// What replicas that run different executables can check that they agree on.
  int64_t signature(const Instruction& step) const {
    Sha256 hash;
    for (const Instruction* in : {&in_, &step}) {
      hash.field("op", static_cast<int64_t>(in->op)).field("shape", to_string(*in->shape));
    }
    for (const Attr table : {Attr::peers, Attr::chunks}) {
      for (const int64_t entry : step.attributes.list(table)) hash.field("entry", entry);
    }
    for (const hlo::ComputationId reducer : in_.calls) {
      const std::optional<Op> plain = plan::as_plain_op(b_.module().computations[reducer]);
      hash.field("reducer", static_cast<int64_t>(plain.value_or(Op::map)));
    }
    return std::stoll(hash.field("dimension", dimension()).hex().substr(0, 15), nullptr, 16);
  }

  Id select_members(const Groups& some, Id if_member, Id otherwise) {
    std::string is_member(replicas_, '\0');
    for (const Ints& group : some) {
      for (const int64_t member : group) is_member[member] = 1;
    }
    const Id own = b_.add({Op::dynamic_slice,
                           b_.array(ElementType::pred, Ints{1}),
                           {b_.constant(b_.array(ElementType::pred, Ints{replicas_}), is_member),
                            b_.add({Op::replica_id, b_.array(ElementType::u32, {})})},
                           {{Attr::slice_sizes, {1}}}});
    const Id condition = b_.broadcast(b_.reshape(own, {}), b_.shape(if_member).dims);
    return b_.elementwise(Op::select, {condition, if_member, otherwise});
  }

  Builder& b_;
  const Instruction& in_;
  int64_t replicas_;
};

template <Id (Collective::*kExpand)()>
std::optional<Id> expand_with(Builder& b, const Instruction& in) {
  return (Collective(b, in).*kExpand)();
}

/// Any other partitions have become replicas: see partition.h.
std::optional<Id> only_partition(Builder& b, const Instruction& in) {
  return b.splat(in.shape->element, {}, 0);
}

constexpr Rule kCollectives[] = {
    {"all-reduce", Op::all_reduce, expand_with<&Collective::all_reduce>},
    {"all-gather", Op::all_gather, expand_with<&Collective::all_gather>},
    {"reduce-scatter", Op::reduce_scatter, expand_with<&Collective::reduce_scatter>},
    {"all-to-all", Op::all_to_all, expand_with<&Collective::all_to_all>},
    {"collective-permute", Op::collective_permute, expand_with<&Collective::permute>},
    {"collective-broadcast", Op::collective_broadcast, expand_with<&Collective::broadcast>},
    {"partition-id", Op::partition_id, only_partition},
};

void check_tiling(const hlo::Module& module, const Instruction& call, int replicas) {
  const hlo::CustomCallKind kind = custom_call_of(call).kind;
  if (kind != hlo::CustomCallKind::shard && kind != hlo::CustomCallKind::assemble) return;
  if (const int64_t members = std::ssize(tiling_of(call).members); members != replicas) {
    refuse("{}: it names {} replicas, but the module is compiled for {}", describe(module, call),
           members, replicas);
  }
}

}  // namespace

void expand_collectives(hlo::Module& module, int replicas) {
  bool any = false;
  for (hlo::Computation& computation : module.computations) {
    for (Instruction& in : computation.instructions) {
      if (in.op == Op::custom_call) check_tiling(module, in, replicas);
      if (std::ranges::find(kCollectives, in.op, &Rule::op) == std::end(kCollectives)) continue;
      in.attributes.set(Attr::peers, counting(replicas));
      any = true;
    }
  }
  if (any) rewrite(module, kCollectives);
}

}  // namespace hlod::passes
