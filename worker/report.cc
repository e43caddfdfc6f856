#include "worker/report.h"

#include <nlohmann/json.hpp>

#include "compiler/ir/replicas.h"
#include "support/error.h"
#include "support/text.h"

namespace hlod::worker {
namespace {

using Json = nlohmann::ordered_json;

Json parallelism_of(const compiler::Inspection& found) {
  if (!found.parallelism) return {};
  const auto& [work, critical_path, bounds] = *found.parallelism;
  Json speedups = Json::object();
  for (const auto& [cores, speedup] : bounds) speedups[std::to_string(cores)] = speedup;
  return {
      {"work_cycles", work}, {"critical_path_cycles", critical_path}, {"speedup_bounds", speedups}};
}

/// Describes what a framework would get for a module that states its partitions.
Json partitioning_of(const compiler::Compilation& plain, std::string_view module) try {
  const hlo::Grid grid = plain.stated_grid();
  if (grid.partitions == 1 || grid.partitions > hlo::kMostReplicas) return {};
  compiler::Options options = plain.options();
  options.partitions = static_cast<int>(grid.partitions);
  options.replicas = static_cast<int>(grid.devices());
  options.open_results = {true};
  options.fixed.clear();
  compiler::Compilation partitioned(module, options);
  Json replicated = Json::array(), collectives = Json::object();
  std::vector<passes::ReplicatedOp> ops = partitioned.replicated_ops();
  std::ranges::stable_sort(ops, std::greater(), &passes::ReplicatedOp::bytes);
  for (const auto& [op, instruction, bytes] : ops) {
    replicated.push_back(
        {{"op", as_utf8(op)}, {"instruction", as_utf8(instruction)}, {"bytes", bytes}});
  }
  const compiler::Inspection found = partitioned.inspect();
  for (const auto& [name, count] : found.ops) {
    const std::optional<hlo::Op> op = hlo::op_named(name);
    if (op && is_collective(*op)) collectives[name] = count;
  }
  return {{"partitions", grid.partitions},
          {"memory_bytes",
           {{"arguments", found.argument_bytes},
            {"results", found.result_bytes},
            {"scratch", found.scratch_bytes}}},
          {"collectives", collectives},
          {"replicated", replicated}};
} catch (const Error& error) {
  // The module still runs whole, and the rest of the report describes that.
  if (error.fault() != Fault::refused) throw;
  return {{"refusal", as_utf8(error.what())}};
}

}  // namespace

std::string inspect_as_json(compiler::Compilation& compilation, std::string_view module) {
  const compiler::Inspection found = compilation.inspect();
  Json buffers = Json::array();
  for (const auto& [type, bytes, kind, made_by] : found.largest_buffers) {
    buffers.push_back(
        {{"type", type}, {"bytes", bytes}, {"kind", kind}, {"made_by", as_utf8(made_by)}});
  }
  const auto list = [](const std::vector<compiler::Inspection::Kernel>& all) {
    Json kernels = Json::array();
    for (const auto& [kind, work, steps] : all) {
      kernels.push_back({{"kind", kind}, {"work", work}, {"steps", steps}});
    }
    return kernels;
  };
  Json preparation;
  if (!found.prepared.empty()) {
    preparation = {{"results", found.prepared},
                   {"bytes", found.prepared_bytes},
                   {"kernels", list(found.preparation_kernels)}};
  }
  const compiler::Options& options = compilation.options();
  return Json{{"kind", "module"},
              {"key", compilation.key()},
              {"level", name(options.level)},
              {"target", to_string(options.target)},
              {"replicas", options.replicas},
              {"fixed", options.fixed},
              {"parameters", found.parameters},
              {"results", found.results},
              {"ops", found.ops},
              {"memory_bytes",
               {{"arguments", found.argument_bytes},
                {"results", found.result_bytes},
                {"scratch", found.scratch_bytes},
                {"constants", found.constant_bytes},
                {"code", found.code_bytes}}},
              {"largest_buffers", buffers},
              {"kernels", list(found.kernels)},
              {"parallelism", parallelism_of(found)},
              {"partitioning", partitioning_of(compilation, module)},
              {"preparation", preparation}}
      .dump();
}

}  // namespace hlod::worker
