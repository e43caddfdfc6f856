// Updates that meet in one element are applied in order, by one thread, so the result has the same
// bits as on the CPU. Sorting the updates by their targets finds those that meet.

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

/// A piece is what one position updates along the inner axes. Two are apart, or on the same
/// elements.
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
    Draft draft(each(axes, &Axis::extent));
    const auto [is_valid, start] = locate(draft);
    draft.only_where(is_valid);
    const Address to =
        start + draft.strided(each(inner_, &Axis::target_stride), static_cast<int>(outer_.size()));
    std::vector<NodeId> values =
        read(draft, updates_, draft.strided(each(axes, &Axis::update_stride)));
    if (atomically) {
      draft.write(kAdds, draft.fixed(0), draft.truth());
    } else {
      values = combine(draft, read(draft, targets_, to), values);
    }
    for (size_t i = 0; i < arrays_; ++i) draft.write(targets_[i], to, values[i]);
    out_.add(draft);
  }

  /// A key is a piece's first element, above the piece's number.
  void in_order() {
    const int64_t nowhere = out_.plan.buffers[targets_[0]].bytes;
    number_bits_ = static_cast<int>(std::bit_width<uint64_t>(pieces_ - 1));
    if (number_bits_ + std::bit_width<uint64_t>(nowhere) > 63) return;
    keys_ = add_buffer(out_.plan, 8 * pieces_);

    const Ints dims = each(outer_, &Axis::extent);
    Draft draft(dims);
    const auto [is_valid, start] = locate(draft);
    const Address piece = draft.strided(row_major_strides(dims));
    const NodeId first = draft.select(is_valid, draft.number(start), draft.number(nowhere));
    draft.write(keys_, piece,
                draft.number(draft.term(first) * (int64_t{1} << number_bits_) + piece));
    out_.add(draft);
    lower_sort(out_, {1, pieces_, 1, {u64}, plain_less(u64), false}, {&keys_, 1});
    apply_runs(measure_runs(nowhere));
  }

  /// Gives the first key of each run with one target the run's length, and the others zero.
  BufferId measure_runs(int64_t nowhere) {
    const BufferId lengths = add_buffer(out_.plan, 8 * pieces_);
    Draft draft(Ints{pieces_});
    const NodeId here = draft.number(draft.along(0));
    const NodeId mine = target_of(draft, draft.along(0));
    const auto shares_target = [&](NodeId other) {
      return draft.apply(equal, target_of(draft, draft.term(other)), mine);
    };
    NodeId last = here;
    for (int bit = number_bits_; bit-- > 0;) {
      const NodeId further =
          draft.apply_with(minimum, draft.apply_with(add, last, int64_t{1} << bit), pieces_ - 1);
      last = draft.select(shares_target(further), further, last);
    }
    const NodeId before = draft.apply_with(maximum, draft.apply_with(subtract, here, 1), 0);
    const NodeId leads =
        draft.either(draft.apply_with(equal, here, 0), draft.opposite(shares_target(before)));
    const NodeId length = draft.apply_with(add, draft.apply(subtract, last, here), 1);
    draft.write(
        lengths, draft.along(0),
        draft.select(draft.both(leads, draft.is_below(mine, nowhere)), length, draft.number(0)));
    out_.add(draft);
    return lengths;
  }

  void apply_runs(BufferId lengths) {
    constexpr int64_t kLikelyLength = 2;
    Draft draft(joined({{pieces_}, each(inner_, &Axis::extent)}), Ints{kLikelyLength});
    draft.write(kLimit, draft.fixed(0), draft.read(s64, lengths, draft.along(0)));
    const Address to = draft.term(target_of(draft, draft.along(0))) +
                       draft.strided(each(inner_, &Axis::target_stride), 1);

    // As strides, the plan would take these reads to stay within the nest's extents.
    const Address key =
        draft.term(draft.number(draft.along(0) + draft.along(static_cast<int>(inner_.size()) + 1)));
    NodeId piece =
        draft.apply_with(bit_and, draft.read(u64, keys_, key), (uint64_t{1} << number_bits_) - 1);
    Address from = draft.strided(each(inner_, &Axis::update_stride), 1);
    for (size_t d = outer_.size(); d-- > 0;) {
      const NodeId along = d > 0 ? draft.apply_with(remainder, piece, outer_[d].extent()) : piece;
      from = from + draft.term(draft.bitcast(along, s64)) * outer_[d].update_stride();
      piece = draft.apply_with(divide, piece, outer_[d].extent());
    }

    const std::vector<NodeId> initials = read(draft, targets_, to);
    std::vector<NodeId> totals;
    for (size_t i = 0; i < arrays_; ++i)
      totals.push_back(draft.accumulator(type(i), static_cast<int>(i)));
    const std::vector<NodeId> nexts = combine(draft, totals, read(draft, updates_, from));
    for (size_t i = 0; i < arrays_; ++i) {
      draft.nest().accumulators.push_back({totals[i], initials[i], nexts[i]});
      draft.write_total(targets_[i], to, totals[i]);
    }
    out_.add(draft);
  }

  /// Whether the window is inside the target, and where the piece starts. The outer axes come
  /// first.
  std::pair<NodeId, Address> locate(Draft& draft) const {
    NodeId is_valid = draft.truth();
    Address start = draft.strided(each(outer_, &Axis::target_stride));
    const Address vector = draft.strided(each(outer_, &Axis::index_stride));
    for (const proto::Scatter::Component& component : spec_.components()) {
      const NodeId index =
          draft.convert(draft.read(spec_.narrow_indices() ? ElementType::s32 : s64, indices_,
                                   vector + draft.fixed(component.index_offset())),
                        s64);
      const NodeId fits = draft.is_below(index, component.largest() + 1);
      is_valid = draft.both(is_valid, fits);
      start = start +
              draft.term(draft.select(fits, index, draft.number(0))) * component.target_stride();
    }
    return {is_valid, start};
  }

  NodeId target_of(Draft& draft, const Address& key) const {
    return draft.apply_with(shift_right_logical, draft.read(s64, keys_, key), number_bits_);
  }

  std::vector<NodeId> read(Draft& draft, Buffers buffers, const Address& at) const {
    std::vector<NodeId> values;
    for (size_t i = 0; i < arrays_; ++i) values.push_back(draft.read(type(i), buffers[i], at));
    return values;
  }

  std::vector<NodeId> combine(Draft& draft, std::vector<NodeId> olds,
                              std::span<const NodeId> news) const {
    olds.insert(olds.end(), news.begin(), news.end());
    return draft.call(combine_, olds);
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
