#include "compiler/explain/describe/description.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "compiler/explain/describe/costs.h"
#include "compiler/explain/describe/xla_proto.h"
#include "compiler/origins.h"
#include "compiler/pipeline.h"
#include "proto/description.pb.h"
#include "proto/hlox.h"
#include "proto/signature.pb.h"
#include "support/error.h"
#include "support/text.h"

namespace hlod::compiler {
namespace {

/// What the executable runs for one instruction.
struct Steps {
  std::set<std::string_view> kernels;
  int pipeline = 0;  ///< Pipelines are numbered from 1.
};

std::string_view kind_of_kernel(const proto::Kernel& kernel) {
  if (kernel.has_generated()) return "generated";
  if (kernel.has_nest()) return "interpreted";
  return kernel.has_copy() ? "copy" : "library";
}

std::map<uint32_t, Steps> steps_by_source(const proto::Executable& program) {
  std::map<uint32_t, Steps> found;
  const auto add = [&](const proto::Call& call) -> Steps& {
    if (std::cmp_greater_equal(call.kernel(), program.kernels_size())) {
      refuse("the executable is damaged: it has no kernel {}", call.kernel());
    }
    Steps& steps = found[call.source()];
    steps.kernels.insert(kind_of_kernel(program.kernels(static_cast<int>(call.kernel()))));
    return steps;
  };
  int pipelines = 0;
  for (const proto::Block& block : program.blocks()) {
    for (const proto::Step& step : block.steps()) {
      if (step.has_call()) add(step.call());
      if (step.has_loop()) found.try_emplace(step.loop().source());
      if (step.has_branch()) found.try_emplace(step.branch().source());
      if (step.has_pipeline()) ++pipelines;
      for (const proto::Call& stage : step.pipeline().stages()) add(stage).pipeline = pipelines;
    }
  }
  return found;
}

std::string config_of(const Steps& steps) {
  if (steps.kernels.empty()) return {};
  return fmt::format(R"({{"kernels":["{}"]{}}})", fmt::join(steps.kernels, R"(",")"),
                     steps.pipeline > 0 ? fmt::format(R"(,"pipeline":{})", steps.pipeline) : "");
}

/// Such as "subtract, exponential, reduce".
std::string ops_of(const hlo::Module& module, const hlo::Instruction& in) {
  using enum hlo::Op;
  if (in.op != fusion) return kind_of_work(in);
  std::vector<std::string> ops;
  for (const hlo::Instruction& inner : module.computations[in.calls[0]].instructions) {
    const bool is_free =
        inner.op == parameter || inner.op == constant || inner.op == reshape || inner.op == tuple;
    if (std::string op = kind_of_work(inner); !is_free && std::ranges::count(ops, op) == 0) {
      ops.push_back(std::move(op));
    }
  }
  return fmt::format("{}", fmt::join(ops, ", "));
}

void describe_source(const hlo::Module& module, const hlo::Instruction& in,
                     v1::Description::Source& source) {
  source.set_shape(hlo::printable(to_string(*in.shape)));
  source.set_ops(as_utf8(ops_of(module, in)));
  if (in.origin == hlo::kNone) return;
  const hlo::Origin& origin = module.origins[in.origin];
  source.set_op_name(as_utf8(origin.op_name));
  source.set_file(as_utf8(origin.source_file));
  source.set_line(origin.source_line);
}

/// An array of the signature, as HLO addresses it.
struct Leaf {
  int64_t parameter;
  Ints path;
  bool is_donated = false;
};

/// Lists the arrays of a shape. `position` counts its tokens too, as the signature's donations do.
void add_leaves(const hlo_proto::Shape& shape, const Leaf& where, const std::set<int64_t>& donated,
                int64_t& position, std::vector<Leaf>& leaves) {
  for (int i = 0; i < shape.members_size(); ++i) {
    Leaf member = where;
    member.path.push_back(i);
    add_leaves(shape.members(i), member, donated, position, leaves);
  }
  if (shape.element_type() == static_cast<int>(ElementType::tuple)) return;
  const bool is_donated = donated.contains(position++);
  if (shape.element_type() == static_cast<int>(ElementType::token)) return;
  leaves.push_back({where.parameter, where.path, is_donated});
}

/// Pairs results with the donated parameters whose memory they take, as a run does.
hlo_proto::Aliases aliases_of(const proto::Executable& program, const v1::Signature& signature) {
  const std::set<int64_t> donated(signature.donated().begin(), signature.donated().end());
  std::vector<Leaf> parameters, results;
  int64_t position = 0;
  for (int i = 0; i < signature.shape().parameters_size(); ++i) {
    add_leaves(signature.shape().parameters(i), {i}, donated, position, parameters);
  }
  add_leaves(signature.shape().result(), {}, {}, position, results);

  hlo_proto::Aliases aliases;
  std::set<uint32_t> placed;
  for (const proto::Donation& pair : program.donations()) {
    if (pair.parameter() >= parameters.size() || pair.result() >= results.size()) continue;
    Leaf& parameter = parameters[pair.parameter()];
    if (!parameter.is_donated || !placed.insert(pair.result()).second) continue;
    parameter.is_donated = false;
    const Ints& result_path = results[pair.result()].path;
    hlo_proto::Aliases::Entry& entry = *aliases.add_entries();
    entry.mutable_result_path()->Add(result_path.begin(), result_path.end());
    entry.set_parameter(parameter.parameter);
    entry.mutable_path()->Add(parameter.path.begin(), parameter.path.end());
    entry.set_kind(1);
  }
  return aliases;
}

/// XLA prints this in the module's first line.
hlo_proto::FrontendAttributes label_of(const proto::Executable& program) {
  hlo_proto::FrontendAttributes attributes;
  hlo_proto::FrontendAttributes::Entry& entry = *attributes.add_entries();
  entry.set_name("hlod");
  entry.set_value(fmt::format("level {}, key {}", program.level(), program.key()));
  return attributes;
}

/// The module that an executable carries, and the options that it was compiled with.
struct Carried {
  CompileState state;
  bool has_same_key = false;  ///< If not, this compiler may plan the module differently.
};

Carried read_carried(const HloxSections& sections, const proto::Executable& program,
                     cuda::Assembler* assembler) {
  const std::string module = carried_module(sections);
  Options options{.level = parse_level(program.level()),
                  .target = parse_target(program.target()),
                  .replicas = static_cast<int>(program.replicas()),
                  .assembler = assembler};
  Compilation compilation(module, options);
  // The key is the only sign of whether the executable was compiled with verification.
  options.verify = true;
  const bool has_same_key =
      compilation.key() == program.key() || Compilation(module, options).key() == program.key();
  return {{compilation.options(), compilation.release_module()}, has_same_key};
}

/// Runs the phases that precede planning. It returns the costs of the module as it was written,
/// since later phases hide what its ops were, and differ between levels.
Costs optimize(CompileState& state) {
  const std::unique_ptr<Backend> backend = make_backend(state.options);
  Costs written;
  for (const Phase& phase : phases_for(state.options, *backend)) {
    if (phase.output != Output::module) break;
    phase.run(state);
    if (phase.name == "flatten") written = count_costs(state.module);
  }
  return written;
}

}  // namespace

std::string describe_executable(std::string_view hlox, const std::string& serialized_signature,
                                cuda::Assembler* assembler) {
  const HloxSections sections = read_hlox(hlox);
  proto::Executable program;
  if (!program.ParseFromArray(sections.program.data(), static_cast<int>(sections.program.size()))) {
    refuse("the executable is damaged: its program cannot be read");
  }
  v1::Signature signature;
  if (!signature.ParseFromString(serialized_signature)) refuse("the signature cannot be read");

  auto [state, has_same_key] = read_carried(sections, program, assembler);
  restore_origins(signature, state.module);
  state.module.tracks_calls = true;
  const Costs written = optimize(state);
  const FusedModule fused =
      show_fusions(std::move(state.module), fusion_mode_at(state.options.level), signature.shape());

  v1::Description description;
  description.mutable_costs()->set_flops(written.flops);
  description.mutable_costs()->set_transcendentals(written.transcendentals);
  description.mutable_costs()->set_bytes_accessed(count_costs(fused.module).bytes_accessed);
  for (const proto::Kernel& kernel : program.kernels()) {
    description.add_kernels(std::string(kind_of_kernel(kernel)));
  }

  const InstructionTexts names = name_instructions(fused.module);
  InstructionTexts configs;
  for (const auto& own : names) configs.emplace_back(own.size());
  for (const auto& [number, steps] : steps_by_source(program)) {
    if (!has_same_key || number >= fused.by_source.size()) break;
    const auto [computation, id] = fused.by_source[number];
    if (id == hlo::kNone) continue;
    // The copies that end a computation may share its root with the steps that compute that.
    if (configs[computation][id].empty()) configs[computation][id] = config_of(steps);
    v1::Description::Source& source = *description.add_sources();
    source.set_number(number);
    source.set_name(names[computation][id]);
    describe_source(fused.module, fused.module.computations[computation][id], source);
  }
  hlo_proto::Module module;
  module.set_name(as_utf8(signature.name()));
  *module.mutable_shape() = signature.shape();
  module.set_aliases(aliases_of(program, signature).SerializeAsString());
  module.set_frontend_attributes(label_of(program).SerializeAsString());
  write_for_xla(fused, names, configs, module);
  module.SerializeToString(description.mutable_module());
  return description.SerializeAsString();
}

}  // namespace hlod::compiler
