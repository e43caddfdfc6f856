#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/hloc/commands.h"
#include "client/hloc/one_shot.h"
#include "client/hloc/report.h"
#include "client/progress/display.h"
#include "proto/executable.pb.h"
#include "proto/fixed.h"
#include "proto/hlox.h"
#include "runtime/abi/array_type.h"
#include "runtime/abi/kernel.h"
#include "runtime/model/manifest.h"
#include "runtime/model/safetensors.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

constexpr size_t kRowsShown = 12;

Json types_of(const google::protobuf::RepeatedPtrField<proto::Array>& arrays) {
  Json types = Json::array();
  for (const proto::Array& array : arrays) {
    const std::optional<ElementType> element = type_numbered(array.type());
    if (!element) refuse("the executable is damaged: {} is no element type", array.type());
    types.push_back(to_string(ArrayType{*element, {array.dims().begin(), array.dims().end()}}));
  }
  return types;
}

Json named_types(const std::vector<std::string>& names, const Json& types) {
  Json arrays = Json::array();
  for (size_t i = 0; i < types.size(); ++i) {
    arrays.push_back({{"name", i < names.size() ? names[i] : ""}, {"type", types[i]}});
  }
  return arrays;
}

/// Pairs the names in a model's manifest with the types in its report.
Json inspect_model(const HloxSections& sections, const Json& report) {
  const std::vector<int> fixed = fixed_arguments(sections);
  const Manifest manifest = read_manifest(sections.manifest, fixed.size());
  const auto own =
      sections.tensors.empty() ? safetensors::Tensors() : safetensors::read(sections.tensors);
  Json inputs = Json::array(), weights = Json::array();
  for (const Json& type : report["parameters"]) {
    if (!std::ranges::binary_search(fixed, static_cast<int>(inputs.size() + weights.size()))) {
      inputs.push_back(type);
      continue;
    }
    const std::vector<std::string>& names = manifest.weights[weights.size()];
    const bool built_in =
        std::ranges::any_of(names, [&](auto& name) { return own.contains(name); });
    weights.push_back({{"names", names}, {"type", type}, {"built_in", built_in}});
  }
  return {{"inputs", named_types(manifest.inputs, inputs)},
          {"outputs", named_types(manifest.outputs, report["results"])},
          {"weights", weights}};
}

/// Reads the file without loading it, so it may be for any instruction set and any release.
Json inspect_executable(std::string_view file) {
  const HloxSections sections = read_hlox(file);
  proto::Executable spec;
  const bool whole = spec.ParseFromArray(sections.program.data(), sections.program.size());
  const bool stale = is_stale(spec.kernel_interface());
  if (!whole && !stale) refuse("the executable is damaged: its program cannot be read");

  const std::string module = carried_module(sections);
  client::CompileOptions options{.level = parse_level(spec.level()),
                                 .target = parse_target(spec.target()),
                                 .replicas = static_cast<int>(spec.replicas()),
                                 .fixed = fixed_arguments(sections)};
  Json report = Json::parse(inspect_one_shot(module, options));
  if (report["key"] != spec.key() && !stale) {
    // The key is the only sign of whether the executable was compiled with --verify.
    options.verify = true;
    report = Json::parse(inspect_one_shot(module, options));
  }
  report["kind"] = "executable";
  report["stale"] = stale;
  report["same_compiler"] = report["key"] == spec.key() && !stale;
  report["key"] = spec.key();
  for (Json& buffer : report["largest_buffers"]) buffer["made_by"] = nullptr;
  Json& memory = report["memory_bytes"];
  if (!stale) {
    // A preparation's results would be among them.
    if (sections.preparation.empty()) report["parameters"] = types_of(spec.parameters());
    report["results"] = types_of(spec.results());
    memory["scratch"] = spec.scratch_bytes();
    memory["constants"] = sections.constants.size();
    memory["code"] = sections.code.size();
  }
  report["model"] = sections.manifest.empty() ? Json() : inspect_model(sections, report);
  return report;
}

using Row = std::vector<std::string>;

/// `alignments` has a '<' or a '>' for each column.
void print_table(std::string_view title, std::string_view alignments, std::vector<Row> rows,
                 bool all) {
  fmt::print("\n{}\n", title);
  // A line that says "and 1 more" would save nothing.
  const size_t elided = all || rows.size() <= kRowsShown + 1 ? 0 : rows.size() - kRowsShown;
  rows.resize(rows.size() - elided);
  std::vector<size_t> widths(alignments.size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = escape_controls(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += "  " + (alignments[i] == '>' ? padding + row[i] : row[i] + padding);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
  if (rows.empty()) fmt::print("  none\n");
  if (elided > 0) fmt::print("  ... and {} more (--all shows them)\n", elided);
}

void print_heading(const Json& report) {
  for (const char* field : {"kind", "key", "level", "target"}) {
    fmt::print("{:<9}{}\n", field, report[field].get<std::string>());
  }
  fmt::print("replicas {}\n", report["replicas"].get<int>());
  if (const std::vector<int> fixed = report["fixed"]; !fixed.empty()) {
    fmt::print("fixed    {}\n", fixed_to_string(fixed));
  }
  if (report.value("stale", false)) {
    fmt::print(
        "note     It is for another release's runtime, and is compiled again when loaded.\n"
        "         The memory needs and kernels are this release's.\n");
  } else if (!report.value("same_compiler", true)) {
    fmt::print("note     Another build compiled it. The buffers and kernels are this release's.\n");
  }
}

void print_arrays(std::string_view title, const Json& types, size_t first_number, bool all) {
  std::vector<Row> rows;
  for (const Json& type : types) {
    rows.push_back({std::to_string(first_number + rows.size()), type.get<std::string>()});
  }
  print_table(title, "><", std::move(rows), all);
}

void print_model(const Json& model, bool all) {
  for (const char* side : {"inputs", "outputs"}) {
    std::vector<Row> rows;
    for (const Json& array : model[side]) {
      rows.push_back(
          {std::to_string(rows.size()), array.value("type", ""), array.value("name", "")});
    }
    print_table(side, "><<", std::move(rows), all);
  }
  std::vector<Row> needed, built_in;
  for (const Json& weight : model["weights"]) {
    const std::vector<std::string> names = weight["names"];
    (weight["built_in"] ? built_in : needed)
        .push_back({weight.value("type", ""), fmt::to_string(fmt::join(names, " = "))});
  }
  print_table(fmt::format("weights from the checkpoint ({})", needed.size()), "<<", needed, all);
  if (!built_in.empty()) print_table("weights in this file", "<<", built_in, all);
}

void print_ops(const Json& ops, bool all) {
  std::multimap<int64_t, std::string, std::greater<>> commonest_first;
  for (const auto& op : ops.items()) commonest_first.emplace(op.value().get<int64_t>(), op.key());
  std::vector<Row> rows;
  int64_t total = 0;
  for (const auto& [count, name] : commonest_first) {
    rows.push_back({std::to_string(count), name});
    total += count;
  }
  print_table(fmt::format("ops ({})", count_of(total, "instruction")), "><", std::move(rows), all);
}

void print_memory(const Json& report) {
  std::vector<Row> needs, buffers;
  for (const auto& need : report["memory_bytes"].items()) {
    needs.push_back({size_text(need.value()), need.key()});
  }
  print_table(report["replicas"] == 1 ? "memory" : "memory (of each replica)", "><", needs, true);
  for (const Json& buffer : report["largest_buffers"]) {
    Row& row = buffers.emplace_back(
        Row{size_text(buffer["bytes"]), buffer.value("kind", ""), buffer.value("type", "")});
    if (!buffer["made_by"].is_null()) row.push_back(buffer["made_by"]);
  }
  print_table(report["kind"] == "module"
                  ? "largest buffers"
                  : "largest buffers (an executable holds no names; inspect its module for them)",
              "><<<", buffers, true);
}

void print_kernels(std::string_view title, const Json& kernels, bool all) {
  std::vector<Row> rows;
  for (const Json& kernel : kernels) {
    rows.push_back(
        {count_of(kernel["steps"], "step"), kernel.value("kind", ""), kernel.value("work", "")});
  }
  print_table(fmt::format("{} ({}, the costliest first)", title, kernels.size()), "<<<",
              std::move(rows), all);
}

void print_parallelism(const Json& model) {
  std::vector<Row> rows = {
      {fmt::format("{:.3g}", model["work_cycles"].get<double>()), "cycles of work"},
      {fmt::format("{:.3g}", model["critical_path_cycles"].get<double>()),
       "cycles on the critical path"}};
  for (const auto& bound : model["speedup_bounds"].items()) {
    rows.push_back({fmt::format("{:.1f}", bound.value().get<double>()),
                    fmt::format("times as fast on {} cores as on one, at most", bound.key())});
  }
  print_table("parallelism (a model, not a measurement)", "><", std::move(rows), true);
}

void print_partitioning(const Json& partitioning, bool all) {
  if (partitioning.contains("refusal")) {
    return print_table("partitioned for a framework", "<",
                       {{partitioning["refusal"].get<std::string>()}}, all);
  }
  std::vector<Row> rows, replicated;
  for (const auto& need : partitioning["memory_bytes"].items())
    rows.push_back({size_text(need.value()), need.key()});
  for (const auto& kind : partitioning["collectives"].items())
    rows.push_back({kind.value().dump(), kind.key()});
  print_table(fmt::format("each of {} devices, when a framework has it partitioned",
                          partitioning["partitions"].get<int>()),
              "><", std::move(rows), true);
  for (const Json& op : partitioning["replicated"]) {
    replicated.push_back({size_text(op["bytes"]), op.value("op", ""), op.value("instruction", "")});
  }
  print_table("replicated ops (with what each adds to a device's memory)", "><<",
              std::move(replicated), all);
}

}  // namespace

void inspect(const Flags& flags) {
  const std::string file = read_file(flags.file);
  const Json report = with_path_in_errors(flags.file, [&] {
    return looks_like_hlox(file) ? inspect_executable(file)
                                 : Json::parse(inspect_one_shot(file, flags.options));
  });
  if (report["kind"] == "executable" &&
      (flags.has_compile_options || flags.has_replicas || !flags.options.fixed.empty())) {
    warn(fmt::format("-O, --target, --replicas and --fixed have no effect: {} is already compiled",
                     flags.file));
  }
  if (flags.json) return print_json(report);
  print_heading(report);
  if (const Json model = report.value("model", Json()); !model.is_null()) {
    print_model(model, flags.all);
  } else {
    print_arrays("parameters", report["parameters"], 0, flags.all);
    print_arrays("results", report["results"], 0, flags.all);
  }
  print_ops(report["ops"], flags.all);
  print_memory(report);
  print_kernels("kernels", report["kernels"], flags.all);
  if (!report["parallelism"].is_null()) print_parallelism(report["parallelism"]);
  if (!report["partitioning"].is_null()) print_partitioning(report["partitioning"], flags.all);
  if (const Json& preparation = report["preparation"]; !preparation.is_null()) {
    print_arrays(
        fmt::format("prepared from the fixed arguments ({})", size_text(preparation["bytes"])),
        preparation["results"], report["parameters"].size(), flags.all);
    print_kernels("kernels of the preparation", preparation["kernels"], flags.all);
  }
}

}  // namespace hlod::hloc
