#include "compiler/passes/spmd/choice.h"

#include <algorithm>
#include <set>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/moves.h"

namespace hlod::spmd {
namespace {

/// Each candidate follows one array's placement, and the others' where they agree with that. The
/// one that moves the fewest bytes wins. So a product gathers a small weight, but leaves a large
/// one where it is and sums the partial results.
class Chooser {
 public:
  Chooser(const Graph& graph, const Node& node, const Axes& terms, const Placement* wanted)
      : axes_(graph.axes),
        row_(node.row),
        reserved_(joined({terms, {node.manual}})),
        first_result_(node.operands.size()) {
    for (const ValueIds* ids : {&node.operands, &node.results}) {
      for (const ValueId id : *ids) arrays_.push_back({&graph[id], {graph[id].placement.dims}});
    }
    if (wanted) arrays_[first_result_].placement.dims = wanted->dims;
  }

  Choice choose() const {
    constexpr size_t kMostLeaders = 4;
    Ints placed;
    for (int64_t i = std::ssize(arrays_); i-- > 0;) {
      if (!arrays_[i].placement.axes().empty()) placed.push_back(i);
    }
    if (placed.empty()) return {Cuts(row_.factors.size())};
    std::ranges::stable_sort(placed, std::greater(),
                             [&](int64_t i) { return arrays_[i].value->shape->bytes(); });

    std::vector<Cuts> candidates;
    const auto offer = [&](const Ints& order) {
      Cuts cuts = following(order);
      if (std::ranges::count(candidates, cuts) == 0) candidates.push_back(std::move(cuts));
    };
    offer(first_result_ < arrays_.size() ? Ints{static_cast<int64_t>(first_result_)} : Ints{});
    for (size_t i = 0; i < std::min(placed.size(), kMostLeaders); ++i)
      offer(joined({{placed[i]}, placed}));
    Choice choice{candidates.size() == 1 ? candidates.front()
                                         : std::ranges::min(candidates, {}, [&](const Cuts& cuts) {
                                             return cost(cuts);
                                           })};

    for (const int64_t i : placed) {
      const hlo::Shape& shape = *arrays_[i].value->shape;
      const int64_t own = axes_.tile_bytes(shape, arrays_[i].placement);
      const int64_t least = axes_.tile_bytes(shape, row_.place(axes_, i, following({i})));
      if (least > own) choice.replicated_bytes += least - own;
    }
    return choice;
  }

 private:
  struct Array {
    const Value* value;
    Placement placement;
  };

  /// Takes the axes of each array in turn, as far as they extend what has been taken.
  Cuts following(const Ints& order) const {
    Cuts cuts(row_.factors.size());
    Axes taken = reserved_;
    for (const int64_t array : order) {
      const Cuts own = row_.project(axes_, array, arrays_[array].placement);
      for (size_t f = 0; f < cuts.size(); ++f) {
        const Factor& factor = row_.factors[f];
        if (factor.role == Factor::Role::whole || !is_prefix(cuts[f], own[f])) continue;
        for (size_t i = cuts[f].size(); i < own[f].size(); ++i) {
          const bool is_even = factor.size % axes_.count(joined({cuts[f], {own[f][i]}})) == 0;
          if (factor.must_be_even && !is_even) break;
          if (!axes_.are_independent(joined({taken, {own[f][i]}}))) break;
          cuts[f].push_back(own[f][i]);
          taken.push_back(own[f][i]);
        }
      }
    }
    return fitted(std::move(cuts));
  }

  /// Drops the axes that some dimension of several factors cannot take.
  Cuts fitted(Cuts cuts) const {
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (size_t array = 0; array < arrays_.size(); ++array) {
        const Cuts kept = row_.project(axes_, array, row_.place(axes_, array, cuts));
        for (const Ints& dim : row_.arrays[array]) {
          for (const int64_t f : dim) has_changed |= std::exchange(cuts[f], kept[f]) != kept[f];
        }
      }
    }
    return cuts;
  }

  double cost(const Cuts& cuts) const {
    constexpr double kStepsPerByte =
        16;  // An op does about this much in the time of a byte's move.
    double steps = 1;
    Axes folded;
    for (size_t f = 0; f < cuts.size(); ++f) {
      steps *= static_cast<double>(axes_.tile_size(row_.factors[f].size, cuts[f]));
      if (row_.factors[f].role == Factor::Role::folded) folded = united(folded, cuts[f]);
    }
    double bytes = steps / kStepsPerByte;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const auto& [value, placement] = arrays_[i];
      Placement local = row_.place(axes_, i, cuts);
      if (i >= first_result_) {
        local.unreduced = folded;
        bytes += traffic(axes_, *value->shape, value->manual, local, placement);
      } else if (!value->is_cheap) {
        bytes += traffic(axes_, *value->shape, value->manual, placement, local);
      }
    }
    return bytes;
  }

  const AxisTable& axes_;
  const Row& row_;
  const Axes reserved_;
  const size_t first_result_;
  std::vector<Array> arrays_;
};

}  // namespace

Choice choose_cuts(const Graph& graph, const Node& node, const Axes& terms,
                   const Placement* wanted) {
  return Chooser(graph, node, terms, wanted).choose();
}

}  // namespace hlod::spmd
