#include "sdk/pjrt/partitions.h"

#include <algorithm>

#include "sdk/pjrt/graph.h"
#include "sdk/pjrt/propagation.h"
#include "sdk/pjrt/shardy.h"

namespace hlod::pjrt {
namespace {

using Value = Graph::Value;
using Tilings = std::vector<Tiling>;

enum class Move { shard, assemble };

/// `result` is the tile's shape for a shard, and the whole's for an assembly.
Value move(Graph& graph, Move how, const Tiling& tiling, const Value& from,
           const hlo::Shape& result) {
  if (tiling.is_whole()) return from;
  return graph.add("custom-call", result, {from}, [&](hlo::Instruction& in) {
    in.set_target(how == Move::shard ? "hlod.Shard" : "hlod.Assemble");
    in.set_config(tiling.config());
  });
}

hlo::Shape scalar(ElementType type) {
  hlo::Shape shape;
  shape.set_element_type(static_cast<int>(type));
  return shape;
}

/// A tiling for each of the instruction's arrays and tokens.
Tilings declared_tilings(const hlo::Instruction& in) {
  const auto sharding = parse<pb::Sharding>(in.sharding());
  Tilings tilings;
  for (const hlo::Shape* leaf : leaves(in.shape())) {
    const int place = static_cast<int>(tilings.size());
    const pb::Sharding& own = place < sharding.members_size() ? sharding.members(place) : sharding;
    const std::optional<Tiling> tiling = Tiling::of(own);
    if (!tiling && !is_token(*leaf) && own.kind() != pb::Sharding::UNKNOWN) {
      refuse("not supported: the sharding of '{}', which is neither tiled nor replicated",
             in.name());
    }
    tilings.push_back(tiling.value_or(Tiling()));
  }
  return tilings;
}

pb::Sharding sharding_for(const hlo::Shape& shape, std::span<const Tiling> tilings) {
  if (!is_tuple(shape)) return tilings[0].sharding();
  pb::Sharding sharding;
  sharding.set_kind(pb::Sharding::TUPLE);
  for (const Tiling& tiling : tilings) *sharding.add_members() = tiling.sharding();
  if (tilings.empty()) sharding.add_members();  // As XLA writes it.
  return sharding;
}

void cut_leaves(hlo::Shape& shape, Tilings::const_iterator& tiling) {
  if (!is_tuple(shape)) shape = tiling++->tile_of(shape);
  for (hlo::Shape& member : *shape.mutable_members()) cut_leaves(member, tiling);
}

class Rewriter {
 public:
  Rewriter(hlo::Module& module, const pb::CompileOptions::Build& options)
      : module_(module), options_(options), whole_(module.shape()) {}

  pb::Signature run() {
    for (const hlo::Computation& computation : module_.computations()) {
      Graph& graph = graphs_.emplace(computation.id(), computation).first->second;
      is_per_device_ |= computation.name().starts_with(kPerDeviceBody);
      for (size_t i = 0, count = graph.instructions().size(); i < count; ++i) {
        rewrite(graph, graph.instructions()[i]);
      }
    }
    module_.clear_grid();  // Or the compiler would rewrite the module a second time.
    read_entry();
    write_entry();
    for (hlo::Computation& computation : *module_.mutable_computations()) {
      graphs_.at(computation.id()).write(computation);
    }

    pb::Signature signature = signature_of(module_);
    for (int i = 0; i < whole_.parameters_size(); ++i) {
      *signature.add_parameter_shardings() = sharding_for(whole_.parameters(i), parameters_[i]);
    }
    *signature.mutable_result_sharding() = sharding_for(whole_.result(), results_);
    return signature;
  }

 private:
  void rewrite(Graph& graph, hlo::Instruction& in) {
    const std::string& op = in.opcode();
    if (in.frontend_attributes().find("unreduced=") != std::string::npos) {
      refuse("not supported: an unreduced sharding, in '{}'", in.name());
    }
    const bool takes_any_ids = op.starts_with("all-reduce") || op.starts_with("all-gather") ||
                               op.starts_with("reduce-scatter");
    const bool is_collective =
        takes_any_ids || op.starts_with("all-to-all") || op.starts_with("collective-");
    if (is_collective && !op.ends_with("-done")) {
      if (in.channel_id() == 0 || (takes_any_ids && !in.has_device_ids())) {
        refuse("not supported: '{}', a collective among the replicas of a partition", in.name());
      }
      in.clear_channel_id();
    } else if (op == "replica-id") {
      refuse("not supported: replica-id, in a program of several partitions");
    } else if (op == "partition-id") {
      in.set_opcode("replica-id");
    } else if (in.target() == "xla.sdy.GlobalToLocalShape") {
      rewrite_edge(graph, in, Move::shard, read_shardy_edge(module_, in, "xla.sdy.in_shardings"));
    } else if (in.target() == "xla.sdy.LocalToGlobalShape") {
      rewrite_edge(graph, in, Move::assemble,
                   read_shardy_edge(module_, in, "xla.sdy.out_shardings"));
    } else if (in.target() == "SPMDFullToShardShape" && in.operand_ids_size() == 1) {
      rewrite_edge(graph, in, Move::shard, declared_tilings(graph[in.operand_ids(0)]));
    } else if (in.target() == "SPMDShardToFullShape") {
      rewrite_edge(graph, in, Move::assemble, declared_tilings(in));
    } else if (!in.target().starts_with("hlod.Host")) {
      return;
    }
    is_per_device_ = true;
  }

  /// The edge keeps its id, and only passes on what the new instructions give.
  static void rewrite_edge(Graph& graph, hlo::Instruction& edge, Move how, const Tilings& tilings) {
    const std::vector<const hlo::Shape*> results = leaves(edge.shape());
    if (tilings.size() != results.size() || edge.operand_ids_size() != std::ssize(results)) {
      refuse("not supported: '{}', whose operands do not match its shardings", edge.name());
    }
    for (int i = 0; i < edge.operand_ids_size(); ++i) {
      edge.set_operand_ids(i, move(graph, how, tilings[i], {edge.operand_ids(i)}, *results[i]).id);
    }
    edge.set_opcode(is_tuple(edge.shape()) ? "tuple" : "copy");
    edge.clear_target();
    edge.set_sharding(
        how == Move::assemble ? sharding_for(edge.shape(), tilings).SerializeAsString() : "");
  }

  void read_entry() {
    const Graph& entry = graphs_.at(module_.entry_id());
    parameters_.resize(whole_.parameters_size());
    for (const hlo::Instruction& in : entry.instructions()) {
      if (in.opcode() == "parameter") parameters_.at(in.parameter_number()) = declared_tilings(in);
    }
    results_ = declared_tilings(entry[entry.root()]);
    const auto& open = options_.open_results();
    const Tilings natural = propagate_tilings(graphs_, module_.entry_id());
    for (int i = 0; i < std::ssize(results_) && !open.empty(); ++i) {
      if (open[std::min(i, open.size() - 1)]) results_[i] = natural.at(i);
    }
  }

  /// The new entry takes and gives tiles, and calls the old one.
  void write_entry() {
    Graph graph;
    hlo::ProgramShape& shape = *module_.mutable_shape();
    Graph::Values arguments;
    for (int i = 0; i < shape.parameters_size(); ++i) {
      auto tiling = parameters_[i].cbegin();
      cut_leaves(*shape.mutable_parameters(i), tiling);
      const std::vector<const hlo::Shape*> wholes = leaves(whole_.parameters(i));
      size_t leaf = 0;
      arguments.push_back(graph.map_leaves(graph.parameter(shape.parameters(i)), [&](auto& tile) {
        ++leaf;
        return move(graph, Move::assemble, parameters_[i][leaf - 1], tile, *wholes[leaf - 1]);
      }));
    }
    const bool has_tokens = std::ranges::any_of(
        leaves(whole_.result()), [](const hlo::Shape* leaf) { return is_token(*leaf); });
    const Value results = is_per_device_ || has_tokens
                              ? graph.call(module_.entry_id(), whole_.result(), arguments)
                              : call_on_first_replica(graph, arguments);
    auto tiling = results_.cbegin();
    const Value root = graph.map_leaves(results, [&](const Value& whole) {
      const Tiling& own = *tiling++;
      return move(graph, Move::shard, own, whole, own.tile_of(whole.shape));
    });
    *shape.mutable_result() = root.shape;
    module_.set_entry_id(add_computation(std::move(graph), root));
  }

  /// The replicas share one machine's cores, so it would only waste time for each to do all.
  Value call_on_first_replica(Graph& graph, const Graph::Values& arguments) {
    const Value all = graph.tuple(arguments);
    Graph work;
    const Value done =
        work.call(module_.entry_id(), whole_.result(), work.members(work.parameter(all.shape)));

    Graph idle;
    const Value none = graph.tuple({});
    idle.parameter(none.shape);
    const Value filler = any_value(idle, whole_.result());

    const Value self = graph.add("replica-id", scalar(ElementType::u32));
    const Value branch = graph.add("convert", scalar(ElementType::s32), {self});
    const Value own = graph.add("conditional", whole_.result(), {branch, all, none}, [&](auto& in) {
      in.add_callee_ids(add_computation(std::move(work), done));
      in.add_callee_ids(add_computation(std::move(idle), filler));
    });
    return graph.map_leaves(
        own, [&](const Value& x) { return graph.add("collective-broadcast", x.shape, {x}); });
  }

  static Value any_value(Graph& graph, const hlo::Shape& shape) {
    if (is_tuple(shape)) {
      Graph::Values members;
      for (const hlo::Shape& member : shape.members()) members.push_back(any_value(graph, member));
      return graph.tuple(members);
    }
    const Value number = graph.add("replica-id", scalar(ElementType::u32));
    const hlo::Shape element = scalar(static_cast<ElementType>(shape.element_type()));
    return graph.add("broadcast", shape, {graph.add("convert", element, {number})});
  }

  int64_t add_computation(Graph graph, const Value& root) {
    hlo::Computation& added = *module_.add_computations();
    added.set_id(-module_.computations_size());
    added.set_root_id(root.id);
    graphs_.emplace(added.id(), std::move(graph));
    return added.id();
  }

  static constexpr std::string_view kPerDeviceBody = "xla.sdy.manual_computation_body";

  hlo::Module& module_;
  const pb::CompileOptions::Build& options_;
  const hlo::ProgramShape whole_;
  Graphs graphs_;
  bool is_per_device_ = false;  ///< Some instruction must run on every device.
  std::vector<Tilings> parameters_;
  Tilings results_;
};

}  // namespace

pb::Signature partitions_to_replicas(hlo::Module& module,
                                     const pb::CompileOptions::Build& options) {
  if (options.replicas() > 1) refuse("not supported: several replicas of several partitions");
  return Rewriter(module, options).run();
}

}  // namespace hlod::pjrt
