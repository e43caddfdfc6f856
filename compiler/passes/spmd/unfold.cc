// Makes the graph of a module: inlines its calls, takes its tuples apart, and notes its annotations
// and its manual regions.

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/call_sites.h"
#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/annotations.h"
#include "compiler/passes/spmd/decompositions.h"
#include "support/error.h"

namespace hlod::spmd {
namespace {

using hlo::Attr;
using hlo::Edge;
using hlo::Id;
using hlo::Instruction;
using hlo::Op;
using hlo::Shape;
using hlo::Sharding;

constexpr Axis kAlike = AxisTable::kAlike, kDistinct = AxisTable::kDistinct;

bool changes_nothing(const Instruction& in) {
  return in.op == Op::copy || in.op == Op::domain || in.op == Op::add_dependency ||
         (in.op == Op::custom_call && custom_call_of(in).kind == hlo::CustomCallKind::identity);
}

/// A broadcast does not count, since a whole-array program uses one to share a callback's results.
bool tells_devices_apart(Op op) {
  return op == Op::replica_id || op == Op::partition_id ||
         (is_collective(op) && op != Op::collective_broadcast);
}

/// It recurses over calls, whose depth and inlined size the verifier has bounded.
class Unfolder {
 public:
  explicit Unfolder(Graph& graph) : graph_(graph), module_(graph.module), axes_(graph.axes) {}

  void run(const std::vector<bool>* open_results) {
    const hlo::Computation& entry = graph_.old_entry;
    const Instruction& root = entry[entry.root];
    region_ = &graph_.entry;
    std::vector<ValueIds> arguments;
    for (const Id id : entry.parameters) {
      const ValueIds& own = arguments.emplace_back(new_values(entry[id].shape, kAlike));
      const auto given = shardings_at(module_, open_results ? entry[id].sharding : hlo::kNone,
                                      entry[id], own.size());
      for (size_t i = 0; i < own.size(); ++i) {
        annotate(own[i], closed(required(entry[id], *given[i], *graph_[own[i]].shape)));
        region_->parameters.push_back(own[i]);
      }
    }
    const ValueIds results = inline_into_region(entry, arguments);

    const hlo::ShardingId declared =
        module_.result_sharding != hlo::kNone ? module_.result_sharding : root.sharding;
    const auto given =
        shardings_at(module_, open_results ? declared : hlo::kNone, root, results.size());
    origin_ = root.origin;
    for (size_t i = 0; i < results.size(); ++i) {
      Annotation wanted = required(root, *given[i], *graph_[results[i]].shape);
      const bool is_open = open_results && !open_results->empty() &&
                           (*open_results)[std::min(i, open_results->size() - 1)];
      // XLA's form has no word for an open result, and says "replicated".
      if (is_open && given[i]->kind == Sharding::Kind::replicated) wanted.is_open.flip();
      // A result is cut by its sharding alone, even if it differs from one device to the next.
      const ValueId result = add_copy(results[i], kAlike);
      annotate(result, is_open ? wanted : closed(wanted));
      if (!wanted.placement.unreduced.empty()) apply_to_operand(result);
      ++graph_[result].uses;
      region_->results.push_back(result);
    }
  }

 private:
  ValueIds inline_into_region(const hlo::Computation& computation,
                              const std::vector<ValueIds>& arguments) {
    const std::map<Id, Axis> bodies = find_manual_bodies(computation);
    std::vector<ValueIds> values(computation.size());
    for (Id id = 0; id < computation.size(); ++id) {
      const Instruction& in = computation[id];
      origin_ = in.origin == hlo::kNone ? call_ : within_call(module_, call_, in.origin);
      const auto first_new = static_cast<ValueId>(graph_.values.size());
      const auto body = bodies.find(id);
      const Axis outer = manual_;
      if (body != bodies.end()) manual_ = axes_.merge({manual_, body->second});
      values[id] = in.op == Op::parameter ? arguments[in.attributes.number(Attr::index)]
                                          : translate(computation, in, values);
      manual_ = outer;
      const bool is_signature =
          &computation == &graph_.old_entry &&
          (in.op == Op::parameter || (id == computation.root && in.op == Op::tuple));
      if (in.sharding != hlo::kNone && edge_of(in) == Edge::none && !is_signature) {
        note_shardings(in, values[id], first_new);
      }
    }
    return std::move(values[computation.root]);
  }

  ValueIds translate(const hlo::Computation& computation, const Instruction& in,
                     const std::vector<ValueIds>& values) {
    if (in.op == Op::get_tuple_element) {
      const Ints& starts = leaf_starts(computation[in.operands[0]].shape);
      const int64_t index = in.attributes.number(Attr::index);
      const ValueIds& whole = values[in.operands[0]];
      return {whole.begin() + starts[index], whole.begin() + starts[index + 1]};
    }
    std::vector<ValueIds> operands;
    ValueIds leaves;
    for (const Id id : in.operands) {
      const ValueIds& own = operands.emplace_back(values[id]);
      leaves.insert(leaves.end(), own.begin(), own.end());
    }
    if (in.op == Op::tuple) return leaves;
    if (edge_of(in) != Edge::none) return cross_edge(computation, in, leaves);
    if (changes_nothing(in)) return operands[0];

    Axes varying = {manual_, stated_manual(in)};
    for (const ValueId id : leaves) {
      // In XLA's older form, a token leaves a manual region by no edge.
      if (!graph_[id].shape->is_token()) varying.push_back(graph_[id].manual);
    }
    const Axis manual = axes_.merge(varying);
    if (in.op == Op::call || in.op == Op::fusion) return call(in.calls[0], operands, manual);
    if (const auto pieces = decompose(graph_, in, leaves)) return call(*pieces, operands, manual);

    Node& node = add_node(in, leaves, manual);
    for (const Id id : in.operands) node.operand_shapes.push_back(computation[id].shape);
    graph_.is_per_device |= manual == kAlike && tells_devices_apart(in.op);
    if (in.op == Op::while_loop) {
      for (const ValueId id : node.results) graph_[id].maker = nullptr;
      for (const hlo::ComputationId callee : in.calls) add_region(node, callee, node.results);
    } else if (in.op == Op::conditional) {
      for (size_t i = 0; i < in.calls.size(); ++i) {
        add_region(node, in.calls[i], new_values(node.operand_shapes[i + 1], manual));
      }
    } else {
      find_roll(graph_, node);
      node.row = row_of(graph_, node);
    }
    return node.results;
  }

  ValueIds call(hlo::ComputationId callee, const std::vector<ValueIds>& arguments, Axis manual) {
    const Axis outer = std::exchange(manual_, manual);
    const hlo::OriginId site = origin_, caller = std::exchange(call_, site);
    // Decompositions add computations, which would move this one.
    const ValueIds results =
        inline_into_region(hlo::Computation(module_.computations[callee]), arguments);
    manual_ = outer;
    call_ = caller;
    origin_ = site;
    return results;
  }

  void add_region(Node& node, hlo::ComputationId callee, const ValueIds& parameters) {
    Region region{parameters};
    Region* outer = std::exchange(region_, &region);
    const hlo::OriginId own = std::exchange(origin_, call_);
    region.results = call(callee, {parameters}, node.manual);
    for (const ValueId id : region.results) ++graph_[id].uses;
    origin_ = own;
    region_ = outer;
    node.regions.push_back(std::move(region));
  }

  ValueIds new_values(const Shape* shape, Axis manual, const Node* maker = nullptr) {
    ValueIds ids;
    for (const Shape* leaf : leaves_and_tokens(shape)) {
      ids.push_back(static_cast<ValueId>(graph_.values.size()));
      graph_.values.push_back({.shape = leaf,
                               .manual = manual,
                               .placement = Placement::replicated(*leaf),
                               .is_open = std::vector<bool>(leaf->rank(), true),
                               .maker = maker});
    }
    return ids;
  }

  Node& add_node(const Instruction& in, const ValueIds& operands, Axis manual) {
    Node& node = graph_.nodes.emplace_back();
    node.instruction = {in.op, in.shape, {}, in.attributes, in.calls, origin_, in.sharding};
    node.operands = operands;
    node.manual = manual;
    node.results = new_values(in.shape, manual, &node);
    for (const ValueId id : operands) ++graph_[id].uses;
    region_->nodes.push_back(&node);
    return node;
  }

  ValueId add_copy(ValueId x, Axis manual) {
    Node& node = add_node({Op::copy, graph_[x].shape}, {x}, manual);
    node.row = row_of(graph_, node);
    return node.results[0];
  }

  /// Returns where each member's values begin among the tuple's, and where the last ends.
  const Ints& leaf_starts(const Shape* tuple) {
    Ints& starts = leaf_starts_[tuple];
    if (!starts.empty()) return starts;
    starts.push_back(0);
    for (const Shape* member : tuple->members) {
      starts.push_back(starts.back() + std::ssize(leaves_and_tokens(member)));
    }
    return starts;
  }

  // Annotations.

  static Annotation closed(Annotation annotation) {
    annotation.is_open.assign(annotation.is_open.size(), false);
    return annotation;
  }

  /// Reads a sharding that the module's meaning depends on.
  Annotation required(const Instruction& owner, const Sharding& sharding, const Shape& shape) try {
    return read_annotation(axes_, sharding, shape);
  } catch (const Error& error) {
    refuse("not supported: the sharding of {}: {}", describe(module_, owner), error.what());
  }

  /// A manual axis cannot divide the value again, so it is left out.
  void annotate(ValueId id, Annotation annotation) {
    Value& value = graph_[id];
    Axes taken = {value.manual};
    const auto is_taken = [&](Axis axis) {
      if (!axes_.are_independent(joined({taken, {axis}}))) return true;
      taken.push_back(axis);
      return false;
    };
    for (Axes& dim : annotation.placement.dims) std::erase_if(dim, is_taken);
    std::erase_if(annotation.placement.unreduced, is_taken);
    value.placement = std::move(annotation.placement);
    value.is_open = std::move(annotation.is_open);
    value.is_annotated = true;
  }

  /// As in Shardy, a constraint that leaves nothing open also holds for the op that it follows.
  void apply_to_operand(ValueId constrained) {
    const Value& value = graph_[constrained];
    const ValueId id = value.maker->operands[0];
    if (graph_[id].maker && !graph_[id].is_annotated &&
        std::ranges::count(value.is_open, true) == 0) {
      annotate(id, {value.placement, value.is_open});
    }
  }

  /// These shardings are only hints, so one that cannot be followed is skipped.
  void note_shardings(const Instruction& in, ValueIds& values, ValueId first_new) {
    const hlo::Shardings& all = module_.shardings[in.sharding];
    if (all.size() != 1 && all.size() != values.size()) return;
    for (size_t i = 0; i < values.size(); ++i) {
      const Sharding& sharding = all[all.size() == 1 ? 0 : i];
      if (sharding.group) graph_.sharding_groups[*sharding.group].push_back(values[i]);
      if (sharding.kind == Sharding::Kind::unknown) continue;
      Annotation annotation;
      try {
        annotation = read_annotation(axes_, sharding, *graph_[values[i]].shape);
      } catch (const Error&) {
        continue;
      }
      // An instruction may give back an earlier value, which must keep its own placement.
      const bool is_own = values[i] >= first_new && !graph_[values[i]].is_annotated;
      if (!is_own)
        values[i] = add_copy(values[i], axes_.merge({manual_, graph_[values[i]].manual}));
      annotate(values[i], std::move(annotation));
      if (!is_own) apply_to_operand(values[i]);
    }
  }

  // Manual regions.

  Axis stated_manual(const Instruction& in) try {
    if (in.sharding == hlo::kNone || module_.shardings[in.sharding].empty()) return kAlike;
    return manual_axis(axes_, module_.shardings[in.sharding].front());
  } catch (const Error& error) {
    refuse("not supported: the sharding of {}: {}", describe(module_, in), error.what());
  }

  /// Shardy's edges hold all that there is to know. In XLA's older form, an edge has the sharding
  /// of its result, and its operand has that of the other side.
  static bool is_shardys(const Instruction& edge) {
    return edge.attributes.number(Attr::target) == edge_target(edge_of(edge));
  }

  /// The axis along which the inside of an edge is manual.
  Axis inside_of(const hlo::Computation& computation, const Instruction& edge) {
    if (is_shardys(edge) && edge.sharding != hlo::kNone) return stated_manual(edge);
    const bool is_own = edge_of(edge) == Edge::enter || edge.operands.empty();
    const Axis stated = stated_manual(is_own ? edge : computation[edge.operands[0]]);
    return stated == kAlike ? kDistinct : stated;
  }

  bool reaches_an_edge(hlo::ComputationId id) {
    if (const auto known = reach_edges_.find(id); known != reach_edges_.end()) return known->second;
    const auto reaches = [&](const Instruction& in) {
      return edge_of(in) != Edge::none ||
             std::ranges::any_of(in.calls, [&](auto callee) { return reaches_an_edge(callee); });
    };
    const bool found = std::ranges::any_of(module_.computations[id].instructions, reaches);
    return reach_edges_[id] = found;
  }

  /// A region's body is known by the arrays that it takes. This finds the bodies that take none, by
  /// the edges that follow them. One that gives no array either may have no edge at all, and looks
  /// like any call. Running it on each device does no harm, unless it has regions of its own.
  std::map<Id, Axis> find_manual_bodies(const hlo::Computation& computation) {
    const auto takes_no_array = [&](const Instruction& in) {
      return std::ranges::all_of(in.operands,
                                 [&](Id id) { return leaves(computation[id].shape).empty(); });
    };
    std::map<Id, Axis> bodies;
    for (Id id = 0; id < computation.size(); ++id) {
      const Instruction& in = computation[id];
      if (in.op == Op::call && takes_no_array(in) && leaves(in.shape).empty() &&
          !reaches_an_edge(in.calls[0])) {
        bodies[id] = kDistinct;
      }
      if (edge_of(in) != Edge::leave || in.operands.empty()) continue;
      Id source = in.operands[0];
      while (computation[source].op == Op::get_tuple_element ||
             (changes_nothing(computation[source]) && edge_of(computation[source]) == Edge::none)) {
        source = computation[source].operands[0];
      }
      if (takes_no_array(computation[source])) bodies[source] = inside_of(computation, in);
    }
    return bodies;
  }

  ValueIds cross_edge(const hlo::Computation& computation, const Instruction& edge,
                      const ValueIds& operands) {
    const bool enters = edge_of(edge) == Edge::enter;
    const std::vector<const Shape*> shapes = leaves_and_tokens(edge.shape);
    if (operands.size() != shapes.size()) {
      refuse("{}: it needs one operand for each result", describe(module_, edge));
    }
    const Instruction& outside = enters && !is_shardys(edge) ? computation[edge.operands[0]] : edge;
    const auto shardings = shardings_at(module_, outside.sharding, edge, shapes.size());
    const Axis outer = is_shardys(edge) ? manual_ : axes_.merge({manual_, stated_manual(outside)});
    const Axis inner = axes_.merge({outer, inside_of(computation, edge)});

    ValueIds results;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const Shape& whole = enters ? *graph_[operands[i]].shape : *shapes[i];
      const Shape& part = enters ? *shapes[i] : *graph_[operands[i]].shape;
      const Annotation annotation = required(edge, *shardings[i], whole);
      ValueId operand = operands[i];
      if (enters) annotate(operand = add_copy(operand, outer), annotation);
      Node& node = add_node({Op::custom_call, shapes[i]}, {operand}, enters ? inner : outer);
      if (!enters) annotate(node.results[0], annotation);
      node.edge = edge_of(edge);
      node.across_edge = graph_[enters ? operand : node.results[0]].placement;
      keep_manual_axes(node.across_edge, inner);
      const auto is_even = [&](int64_t size, const Axes& dim) {
        return size % axes_.count(dim) == 0;
      };
      if (whole.element != part.element || axes_.tile_dims(whole, node.across_edge) != part.dims ||
          !std::ranges::equal(whole.dims, node.across_edge.dims, is_even)) {
        refuse("{}: its sharding does not cut {} into tiles of {}", describe(module_, edge),
               to_string(whole), to_string(part));
      }
      node.row = row_of(graph_, node);
      results.push_back(node.results[0]);
    }
    return results;
  }

  void keep_manual_axes(Placement& placement, Axis manual) const {
    const auto is_free = [&](Axis axis) { return axes_.are_independent({manual, axis}); };
    for (Axes& dim : placement.dims) std::erase_if(dim, is_free);
    std::erase_if(placement.unreduced, is_free);
  }

  Graph& graph_;
  hlo::Module& module_;
  AxisTable& axes_;
  Region* region_ = nullptr;
  Axis manual_ = kAlike;
  hlo::OriginId origin_ = hlo::kNone;
  hlo::OriginId call_ = hlo::kNone;  ///< The innermost call that is being inlined.
  std::map<const Shape*, Ints> leaf_starts_;
  std::map<hlo::ComputationId, bool> reach_edges_;
};

}  // namespace

void unfold(Graph& graph, const std::vector<bool>* open_results) {
  // The calls will be gone before anybody asks for a description.
  const bool tracked = std::exchange(graph.module.tracks_calls, true);
  Unfolder(graph).run(open_results);
  graph.module.tracks_calls = tracked;
}

}  // namespace hlod::spmd
