// Spreads placements from the annotated values to the others, forwards and backwards, along the
// factors of each op's row. A dimension only ever gains axes, so this ends. Any outcome gives the
// same results: it decides only memory and traffic.

#include <algorithm>
#include <set>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/graph.h"

namespace hlod::spmd {
namespace {

using hlo::Op;

/// When several suggestions compete for a value, the first wins. So a stage runs only when all
/// before it have nothing left to do. The order is Shardy's.
enum class Stage : uint8_t {
  same_elements,  ///< Ops whose results have their operands' elements, or one for each.
  other_ops,
  weak_hints,  ///< From a small array to its broadcast, and between the two sides of a contraction.
};

/// Arrays that a row relates: those of an op, or two that are one across a region's boundary.
struct Relation {
  const Row* row;
  ValueIds arrays;
  size_t first_result;
  Op op;
};

class Propagator {
 public:
  explicit Propagator(Graph& graph) : graph_(graph), relations_of_(graph.values.size()) {}

  void run() {
    visit(graph_.entry);
    for (const auto& [number, group] : graph_.sharding_groups) {
      for (const ValueId member : group) graph_[member].is_cheap = false;
      for (size_t i = 1; i < group.size(); ++i) {
        if (graph_[group[0]].shape->dims == graph_[group[i]].shape->dims) tie(group[0], group[i]);
      }
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (!graph_[id].placement.axes().empty()) wake_relations_of(id);
    }
    while (!waiting_.empty()) {
      const auto [stage, number] = waiting_.extract(waiting_.begin()).value();
      spread(relations_[number], stage);
    }
  }

 private:
  /// Lists the relations. Which values are unreduced or cheap needs only this one forward pass.
  void visit(const Region& region) {
    for (const Node* node : region.nodes) {
      const Op op = node->instruction.op;
      if (op == Op::while_loop || op == Op::opt_barrier) {
        flow(node->operands, node->results);
        for (const Region& inner : node->regions) visit(inner);
        if (op == Op::while_loop) flow(node->regions[1].results, node->results, false);
      } else if (op == Op::conditional) {
        std::span<const ValueId> rest = std::span(node->operands).subspan(1);
        for (const Region& branch : node->regions) {
          flow(rest.first(branch.parameters.size()), branch.parameters);
          rest = rest.subspan(branch.parameters.size());
          visit(branch);
          flow(branch.results, node->results, &branch == &node->regions.front());
        }
      } else {
        visit_op(*node);
      }
    }
  }

  void visit_op(const Node& node) {
    const Axes terms =
        node.edge == hlo::Edge::enter
            ? without(graph_[node.operands[0]].placement.unreduced, node.across_edge.unreduced)
            : unreduced_axes(graph_, node);
    for (const ValueId id : node.results) set_unreduced(id, terms);
    if (terms.empty()) note_if_cheap(node);
    ValueIds arrays = node.operands;
    arrays.insert(arrays.end(), node.results.begin(), node.results.end());
    const Op op = node.edge == hlo::Edge::none ? node.instruction.op : Op::copy;
    relate({&node.row, std::move(arrays), node.operands.size(), op});
  }

  void flow(std::span<const ValueId> from, const ValueIds& to, bool passes_terms = true) {
    for (size_t i = 0; i < to.size(); ++i) {
      if (passes_terms) set_unreduced(to[i], graph_[from[i]].placement.unreduced);
      if (from[i] != to[i]) tie(from[i], to[i]);
    }
  }

  void set_unreduced(ValueId id, const Axes& axes) {
    Value& value = graph_[id];
    if (!value.is_annotated && graph_.axes.are_independent(joined({axes, {value.manual}}))) {
      value.placement.unreduced = axes;
    }
  }

  /// Users share constants by chance, so placements must not pass from one to another through them.
  void note_if_cheap(const Node& node) {
    constexpr int kDeepest = 8;
    const Op op = node.instruction.op;
    if (op != Op::constant && op != Op::iota && op != Op::broadcast && !keeps_elements(op)) return;
    Value& result = graph_[node.results[0]];
    if (result.is_annotated || result.shape->rank() == 0) return;
    int depth = 1;
    for (const ValueId id : node.operands) {
      if (graph_[id].shape->rank() == 0) continue;
      if (!graph_[id].is_cheap) return;
      depth = std::max(depth, depths_[id] + 1);
    }
    result.is_cheap = depth <= kDeepest;
    depths_[node.results[0]] = depth;
  }

  static bool keeps_elements(Op op) {
    return has(op, hlo::elementwise) || op == Op::reshape || op == Op::transpose;
  }

  void tie(ValueId from, ValueId to) {
    const hlo::Shape* shape = graph_[to].shape;
    const auto [row, is_new] = identities_.try_emplace(shape);
    if (is_new) row->second = identity_row(*shape);
    relate({&row->second, {from, to}, 1, Op::copy});
  }

  void relate(Relation relation) {
    if (relation.row->factors.empty()) return;
    for (const ValueId id : relation.arrays) relations_of_[id].push_back(relations_.size());
    relations_.push_back(std::move(relation));
  }

  void wake_relations_of(ValueId id) {
    for (const size_t number : relations_of_[id]) {
      const Op op = relations_[number].op;
      if (keeps_elements(op) || op == Op::copy || op == Op::bitcast_convert) {
        waiting_.emplace(Stage::same_elements, number);
      } else {
        waiting_.emplace(Stage::other_ops, number);
        waiting_.emplace(Stage::weak_hints, number);
      }
    }
  }

  void spread(const Relation& relation, Stage stage) {
    const Row& row = *relation.row;
    // The largest array has the first word, since it would cost the most to move.
    Ints by_size = counting(std::ssize(relation.arrays));
    std::ranges::stable_sort(by_size, std::greater(), [&](int64_t array) {
      return graph_[relation.arrays[array]].shape->elements();
    });
    Cuts suggested(row.factors.size());
    Ints order;
    for (const int64_t array : by_size) {
      const Cuts own = row.project(graph_.axes, array, graph_[relation.arrays[array]].placement);
      for (int64_t f = 0; f < std::ssize(own); ++f) {
        if (own[f].empty() || !is_prefix(suggested[f], own[f])) continue;
        if (stage == Stage::other_ops && row.factors[f].role == Factor::Role::folded) continue;
        if (suggested[f].empty()) order.push_back(f);
        suggested[f] = own[f];
      }
    }

    if (stage != Stage::other_ops || relation.op != Op::broadcast) {
      for (size_t i = relation.first_result; i < relation.arrays.size(); ++i) {
        extend(relation, i, suggested, order);
      }
    }
    // An operand gains nothing from a cut that the result does not have.
    const size_t result = relation.first_result;
    const Cuts taken = row.project(graph_.axes, result, graph_[relation.arrays[result]].placement);
    if (!graph_[relation.arrays[result]].is_cheap) {
      for (const Ints& dim : row.arrays[result]) {
        for (const int64_t f : dim) suggested[f] = taken[f];
      }
    }
    for (size_t i = 0; i < result; ++i) extend(relation, i, suggested, order);
  }

  /// Gives an array the suggested axes of each factor in turn, as far as it can take them.
  void extend(const Relation& relation, size_t array, const Cuts& suggested, const Ints& order) {
    const Row& row = *relation.row;
    const ValueId id = relation.arrays[array];
    Value& value = graph_[id];
    if (value.is_cheap) return;
    Cuts cuts = row.project(graph_.axes, array, value.placement);
    for (size_t f = 0; f < cuts.size(); ++f) {
      if (is_prefix(cuts[f], suggested[f])) cuts[f] = suggested[f];
    }
    const Placement wanted = row.place(graph_.axes, array, cuts);
    bool has_grown = false;
    for (const int64_t factor : order) {
      for (size_t d = 0; d < wanted.dims.size(); ++d) {
        Axes& dim = value.placement.dims[d];
        if (!value.is_open[d] || !contains(row.arrays[array][d], factor)) continue;
        while (dim.size() < wanted.dims[d].size() && is_prefix(dim, wanted.dims[d])) {
          const Axis next = wanted.dims[d][dim.size()];
          if (graph_.axes.count(joined({dim, {next}})) > value.shape->dims[d] ||
              !graph_.axes.are_independent(
                  joined({value.placement.axes(), {value.manual, next}}))) {
            break;
          }
          dim.push_back(next);
          has_grown = true;
        }
      }
    }
    if (has_grown) wake_relations_of(id);
  }

  Graph& graph_;
  std::vector<Relation> relations_;
  std::vector<std::vector<size_t>> relations_of_;
  std::map<const hlo::Shape*, Row> identities_;
  std::map<ValueId, int> depths_;  ///< How many ops make each cheap value.
  std::set<std::pair<Stage, size_t>> waiting_;
};

}  // namespace

Axes unreduced_axes(const Graph& graph, const Node& node) {
  for (const int64_t operand : node.row.linear) {
    Axes axes = graph[node.operands[operand]].placement.unreduced;
    if (const Value& result = graph[node.results[0]]; result.is_annotated) {
      axes = without(axes, without(axes, result.placement.unreduced));
    }
    if (!axes.empty() && graph.axes.are_independent(joined({axes, {node.manual}}))) return axes;
  }
  return {};
}

void propagate(Graph& graph) { Propagator(graph).run(); }

}  // namespace hlod::spmd
