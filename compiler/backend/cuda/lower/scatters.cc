// Scatter on a GPU. Updates that collide in one element are applied in order, by one thread, so the
// result has the same bits as on the CPU. Sorting the updates by their targets finds the
// collisions.

#include <bit>

#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/ir/dim_lists.h"

namespace hlod::cuda {
namespace {

using enum ScalarOp;
using enum ElementType;
using Axis = proto::Scatter::Axis;
using Axes = std::vector<Axis>;

Ints each(const Axes& axes, int64_t (Axis::*field)() const) {
  Ints values;
  for (const Axis& axis : axes) values.push_back((axis.*field)());
  return values;
}

bool is_sum(const Nest& function) {
  const Node& root = function.nodes[function.stores[0].node];
  return function.stores.size() == 1 && root.op == add && root.inputs[0] != root.inputs[1] &&
         std::ranges::all_of(root.used(), [&](NodeId id) { return function.nodes[id].op == load; });
}

/// A piece is the elements that one index updates along the inner axes. Two pieces are either
/// disjoint or cover the same elements.
class Scatterer {
 public:
  Scatterer(Lowering& out, const proto::Scatter& spec, Buffers buffers)
      : out_(out),
        spec_(spec),
        combine_(decode(spec.combine().body())),
        arrays_(combine_.stores.size()),
        targets_(buffers.first(arrays_)),
        indices_(buffers[arrays_]),
        updates_(buffers.last(arrays_)),
        outer_(spec.positions().begin(), spec.positions().end()) {
    for (const Axis& axis : spec.window()) {
      const bool slides = std::ranges::any_of(spec.components(), [&](const auto& component) {
        return component.largest() > 0 && component.target_stride() == axis.target_stride();
      });
      (slides ? outer_ : inner_).push_back(axis);
    }
    pieces_ = product(each(outer_, &Axis::extent));
  }

  void run() {
    const bool never_meet = std::ranges::all_of(spec_.positions(), [](const Axis& axis) {
      return axis.extent() == 1 || axis.target_stride() != 0;
    });
    const bool any_order =
        is_sum(combine_) && byte_size(type(0)) >= 4 && (is_integer(type(0)) || out_.target.fast);
    never_meet || any_order ? all_at_once(!never_meet) : in_order();
  }

 private:
  void all_at_once(bool atomically) {
    Axes axes = outer_;
    axes.insert(axes.end(), inner_.begin(), inner_.end());
    CallBuilder builder(each(axes, &Axis::extent));
    const auto [is_valid, start] = locate(builder);
    builder.only_where(is_valid);
    const Address to = start + builder.strided(each(inner_, &Axis::target_stride),
                                               static_cast<int>(outer_.size()));
    std::vector<NodeId> values =
        read(builder, updates_, builder.strided(each(axes, &Axis::update_stride)));
    if (atomically) {
      builder.write(kAdds, builder.fixed(0), builder.truth());
    } else {
      values = combine(builder, read(builder, targets_, to), values);
    }
    for (size_t i = 0; i < arrays_; ++i) builder.write(targets_[i], to, values[i]);
    out_.add(builder);
  }

  /// Sorts the pieces by keys. A key's high bits are the position of the piece's first element, and
  /// its low bits are the piece's number.
  void in_order() {
    const int64_t nowhere = out_.plan.buffers[targets_[0]].bytes;
    number_bits_ = static_cast<int>(std::bit_width<uint64_t>(pieces_ - 1));
    if (number_bits_ + std::bit_width<uint64_t>(nowhere) > 63) return;
    keys_ = add_buffer(out_.plan, 8 * pieces_);

    const Ints dims = each(outer_, &Axis::extent);
    CallBuilder builder(dims);
    const auto [is_valid, start] = locate(builder);
    const Address piece = builder.strided(row_major_strides(dims));
    const NodeId first = builder.select(is_valid, builder.number(start), builder.number(nowhere));
    builder.write(keys_, piece,
                  builder.number(builder.term(first) * (int64_t{1} << number_bits_) + piece));
    out_.add(builder);
    lower_sort(out_, {1, pieces_, 1, {u64}, plain_less(u64), false}, {&keys_, 1});
    apply_runs(measure_runs(nowhere));
  }

  /// Finds the runs of keys that have the same target. The first key of a run gets its length, and
  /// the others get zero.
  BufferId measure_runs(int64_t nowhere) {
    const BufferId lengths = add_buffer(out_.plan, 8 * pieces_);
    CallBuilder builder(Ints{pieces_});
    const NodeId here = builder.number(builder.along(0));
    const NodeId mine = target_of(builder, builder.along(0));
    const auto shares_target = [&](NodeId other) {
      return builder.apply(equal, target_of(builder, builder.term(other)), mine);
    };
    NodeId last = here;
    for (int bit = number_bits_; bit-- > 0;) {
      const NodeId further = builder.apply_with(
          minimum, builder.apply_with(add, last, int64_t{1} << bit), pieces_ - 1);
      last = builder.select(shares_target(further), further, last);
    }
    const NodeId before = builder.apply_with(maximum, builder.apply_with(subtract, here, 1), 0);
    const NodeId leads =
        builder.either(builder.apply_with(equal, here, 0), builder.opposite(shares_target(before)));
    const NodeId length = builder.apply_with(add, builder.apply(subtract, last, here), 1);
    builder.write(lengths, builder.along(0),
                  builder.select(builder.both(leads, builder.is_below(mine, nowhere)), length,
                                 builder.number(0)));
    out_.add(builder);
    return lengths;
  }

  void apply_runs(BufferId lengths) {
    constexpr int64_t kLikelyLength = 2;
    CallBuilder builder(joined({{pieces_}, each(inner_, &Axis::extent)}), Ints{kLikelyLength});
    builder.write(kLimit, builder.fixed(0), builder.read(s64, lengths, builder.along(0)));
    const Address to = builder.term(target_of(builder, builder.along(0))) +
                       builder.strided(each(inner_, &Axis::target_stride), 1);

    // This address is a term, because with strides the plan would assume that the reads stay within
    // the nest's extents.
    const Address key = builder.term(
        builder.number(builder.along(0) + builder.along(static_cast<int>(inner_.size()) + 1)));
    NodeId piece = builder.apply_with(bit_and, builder.read(u64, keys_, key),
                                      (uint64_t{1} << number_bits_) - 1);
    Address from = builder.strided(each(inner_, &Axis::update_stride), 1);
    for (size_t d = outer_.size(); d-- > 0;) {
      const NodeId along = d > 0 ? builder.apply_with(remainder, piece, outer_[d].extent()) : piece;
      from = from + builder.term(builder.bitcast(along, s64)) * outer_[d].update_stride();
      piece = builder.apply_with(divide, piece, outer_[d].extent());
    }

    const std::vector<NodeId> initials = read(builder, targets_, to);
    std::vector<NodeId> totals;
    for (size_t i = 0; i < arrays_; ++i)
      totals.push_back(builder.accumulator(type(i), static_cast<int>(i)));
    const std::vector<NodeId> nexts = combine(builder, totals, read(builder, updates_, from));
    for (size_t i = 0; i < arrays_; ++i) {
      builder.nest().accumulators.push_back({totals[i], initials[i], nexts[i]});
      builder.write_total(targets_[i], to, totals[i]);
    }
    out_.add(builder);
  }

  /// Whether the window is inside the target, and where the piece starts. The outer axes come
  /// first.
  std::pair<NodeId, Address> locate(CallBuilder& builder) const {
    NodeId is_valid = builder.truth();
    Address start = builder.strided(each(outer_, &Axis::target_stride));
    const Address vector = builder.strided(each(outer_, &Axis::index_stride));
    for (const proto::Scatter::Component& component : spec_.components()) {
      const NodeId index =
          builder.convert(builder.read(spec_.narrow_indices() ? ElementType::s32 : s64, indices_,
                                       vector + builder.fixed(component.index_offset())),
                          s64);
      const NodeId fits = builder.is_below(index, component.largest() + 1);
      is_valid = builder.both(is_valid, fits);
      start = start + builder.term(builder.select(fits, index, builder.number(0))) *
                          component.target_stride();
    }
    return {is_valid, start};
  }

  NodeId target_of(CallBuilder& builder, const Address& key) const {
    return builder.apply_with(shift_right_logical, builder.read(s64, keys_, key), number_bits_);
  }

  std::vector<NodeId> read(CallBuilder& builder, Buffers buffers, const Address& at) const {
    std::vector<NodeId> values;
    for (size_t i = 0; i < arrays_; ++i) values.push_back(builder.read(type(i), buffers[i], at));
    return values;
  }

  std::vector<NodeId> combine(CallBuilder& builder, std::vector<NodeId> olds,
                              std::span<const NodeId> news) const {
    olds.insert(olds.end(), news.begin(), news.end());
    return builder.call(combine_, olds);
  }

  ElementType type(size_t array) const { return combine_.nodes[combine_.stores[array].node].type; }

  Lowering& out_;
  const proto::Scatter& spec_;
  Nest combine_;
  size_t arrays_;
  Buffers targets_;
  BufferId indices_;
  Buffers updates_;
  Axes outer_, inner_;
  int64_t pieces_;
  BufferId keys_ = 0;
  int number_bits_ = 0;
};

}  // namespace

void lower_scatter(Lowering& out, const proto::Scatter& spec, Buffers buffers) {
  Scatterer(out, spec, buffers).run();
}

}  // namespace hlod::cuda
