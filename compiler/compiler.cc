#include "compiler/compiler.h"

#include <algorithm>

#include "compiler/auto_level.h"
#include "compiler/backend/cpu/emit/machine_code.h"
#include "compiler/ir/canonical.h"
#include "compiler/ir/replicas.h"
#include "compiler/packed_module.h"
#include "compiler/passes/spmd/layouts.h"
#include "compiler/pipeline.h"
#include "compiler/plan/planning.h"
#include "compiler/read/read.h"
#include "compiler/signature.h"
#include "proto/fixed.h"
#include "proto/hlox.h"
#include "runtime/abi/kernel.h"
#include "support/error.h"
#include "support/sha256.h"
#include "support/text.h"

namespace hlod::compiler {

extern const char kSourceDigest[];  // Written by the build.

std::string_view identity() {
  static const std::string digest =
      Sha256().field("sources", kSourceDigest).field("llvm", cpu::llvm_version()).hex();
  return digest;
}

void warm_up() {
  // Two kernels, so that a second thread makes its code generator too.
  Compilation(R"(HloModule warm_up
    ENTRY main {
      x = f32[64] parameter(0)
      y = f32[8] parameter(1)
      a = f32[64] tanh(x)
      b = f32[8] negate(y)
      ROOT r = (f32[64], f32[8]) tuple(a, b)
    })",
              {})
      .finish();
}

namespace {

bool generates_code(Level level, Backend& backend) {
  return std::ranges::count(phases_for({.level = level}, backend), Output::code, &Phase::output) >
         0;
}

void check_fixed(const hlo::Module& module, std::span<const int> fixed) {
  if (fixed.empty()) return;
  int64_t count = 0;
  for (const hlo::Id id : module.entry().parameters) {
    count += std::ssize(leaves(module.entry()[id].shape));
  }
  if (fixed.front() >= 0 && fixed.back() < count) return;
  fail(Fault::usage, "cannot fix argument {}: the module takes {}",
       fixed.front() < 0 ? fixed.front() : fixed.back(), count_of(count, "argument"));
}

/// Returns the program section for a compile that has been through all its phases.
std::string write_program(const CompileState& compile, const Backend& backend,
                          const std::string& key) {
  google::protobuf::Arena arena;
  auto& executable = *google::protobuf::Arena::CreateMessage<proto::Executable>(&arena);
  executable.set_kernel_interface(kKernelInterface);
  executable.set_level(to_string(compile.options.level));
  executable.set_target(to_string(compile.options.target));
  executable.set_replicas(compile.options.replicas);
  executable.set_key(key);
  plan::write_signature(compile.plan, executable);
  backend.write_steps(compile.plan, executable);
  return executable.SerializeAsString();
}

/// The compile of the preparation that was split off a module.
class Preparation {
 public:
  Preparation(CompileState& whole, const DumpListener& on_dump)
      : state_{options_for(whole.options), std::move(whole.preparation.value()), whole.kernels},
        backend_(make_backend(state_.options)) {
    const DumpListener renamed = [&](std::string_view name, std::string_view text) {
      on_dump(fmt::format("preparation-{}", name), text);
    };
    plan_and_generate(state_, *backend_, on_dump ? renamed : DumpListener());
  }

  const CompileState& state() const { return state_; }

  std::string hlox() const {
    return write_hlox({write_program(state_, *backend_, ""), state_.code, state_.plan.constants});
  }

 private:
  /// It runs once, for all the replicas, so the quickest code generator serves it best.
  static Options options_for(Options options) {
    options.level = std::min(options.level, Level::o1);
    options.replicas = 1;
    options.fixed.clear();
    return options;
  }

  CompileState state_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace

struct Compilation::State {
  Options options;
  hlo::Module module;
  std::string key;
  std::optional<PackedModule> packed_module;  ///< For the executable to carry.
  std::unique_ptr<Backend> backend;
  std::optional<passes::Partitioning> tilings;  ///< Only if the caller asked for partitions.
  hlo::Grid stated_grid;
};

Compilation::Compilation(std::string_view module, const Options& options)
    : state_(new State{resolve(options), hlo::read_module(module, options.partitions)}) {
  // Partitions, layouts and the level `auto` are settled before the key. So the key needs no field
  // for them, and the module that an executable carries gives the same key when it is compiled
  // again.
  state_->stated_grid = state_->module.grid;
  if (auto* gpu = std::get_if<CudaTarget>(&state_->options.target)) {
    gpu->fast &= !state_->module.states_precision;
  }
  if (options.partitions > 1) {
    state_->module.grid.replicas = std::max(options.replicas / options.partitions, 1);
    state_->tilings = passes::partition(state_->module, options.open_results);
  } else {
    passes::partition_keeping_shapes(state_->module);
  }
  if (options.keeps_layouts) {
    passes::transpose_to_layouts(state_->module);
  } else {
    state_->module.parameter_formats = state_->module.result_formats = {};
  }
  hlo::canonicalize(state_->module);
  check_fixed(state_->module, options.fixed);
  // A preparation would number the arguments in its own way, in what it says of a NaN.
  if (options.check_nan) state_->options.fixed.clear();
  state_->options.replicas = hlo::replicas_for(state_->module, options.replicas);
  if (state_->options.level == Level::automatic) {
    // Where even `eager` generates code, it saves too little compile time to be worth choosing.
    state_->options.level = Level::eager;
    const bool has_interpreter = !generates_code(Level::eager, *make_backend(state_->options));
    state_->options.level = has_interpreter ? choose_level(state_->module) : Level::o2;
  }
  state_->backend = make_backend(state_->options);
  Sha256 key;
  key.field("module", hlo::canonical_digest(state_->module))
      .field("level", name(state_->options.level))
      .field("target", to_string(state_->options.target))
      .field("replicas", state_->options.replicas)
      .field("compiler", identity());
  state_->backend->add_to_key(key);
  if (options.check_nan) key.field("check-nan", module);
  if (!options.fixed.empty()) key.field("fixed", fixed_to_string(options.fixed));
  if (options.verify) key.field("verify", 1);
  state_->key = key.hex();
}

Compilation::~Compilation() = default;

const std::string& Compilation::key() const { return state_->key; }
const Options& Compilation::options() const { return state_->options; }
hlo::Grid Compilation::stated_grid() const { return state_->stated_grid; }
const hlo::Module& Compilation::module() const { return state_->module; }

std::string Compilation::signature() const {
  return write_signature(state_->module, state_->tilings);
}

std::vector<passes::ReplicatedOp> Compilation::replicated_ops() const {
  return state_->tilings ? state_->tilings->replicated : std::vector<passes::ReplicatedOp>();
}

bool Compilation::is_trivial() const {
  constexpr int64_t kMostInstructions = 256;
  constexpr size_t kMostConstantBytes = 16 << 10;
  const Options& options = state_->options;
  const hlo::Module& module = state_->module;
  if (options.level != Level::eager || options.replicas != 1) return false;
  if (generates_code(options.level, *state_->backend)) return false;
  std::vector<int64_t> inlined_sizes;
  for (const hlo::Computation& computation : module.computations) {
    int64_t size = computation.size();
    for (const hlo::Instruction& instruction : computation.instructions) {
      for (const hlo::ComputationId callee : instruction.calls) size += inlined_sizes[callee];
    }
    if (size > kMostInstructions) return false;
    inlined_sizes.push_back(size);
  }
  size_t constant_bytes = 0;
  for (const hlo::Literal& literal : module.literals) constant_bytes += literal.size();
  return constant_bytes <= kMostConstantBytes;
}

void Compilation::pack_module() {
  if (!state_->packed_module) state_->packed_module.emplace(state_->module);
}

Inspection Compilation::inspect() {
  Inspection inspection;
  inspection.ops = count_ops(state_->module);
  CompileState compile{state_->options, std::move(state_->module)};
  run_pipeline(compile, *state_->backend);
  describe_plan(compile.module, compile.plan, inspection);
  inspection.code_bytes = std::ssize(compile.code);
  if (const auto* cpu = std::get_if<CpuTarget>(&compile.options.target)) {
    inspection.parallelism = model_parallelism(compile.plan, compile.code, cpu->isa.value());
  }
  if (!compile.preparation) return inspection;

  const Preparation preparation(compile, {});
  Inspection own;
  describe_plan(preparation.state().module, preparation.state().plan, own);
  inspection.parameters.resize(inspection.parameters.size() - own.results.size());
  inspection.argument_bytes -= own.result_bytes;
  inspection.prepared = std::move(own.results);
  inspection.prepared_bytes = own.result_bytes;
  inspection.preparation_kernels = std::move(own.kernels);
  return inspection;
}

hlo::Module Compilation::release_module() { return std::move(state_->module); }

Compiled Compilation::finish(const PhaseListener& on_phase, const DumpListener& on_dump,
                             KernelStore* kernels) {
  const Options& options = state_->options;
  pack_module();
  CompileState compile{options, std::move(state_->module), kernels};
  run_pipeline(compile, *state_->backend, on_phase, on_dump);

  int64_t argument_bytes = total_bytes(compile.plan.parameters);
  std::string preparation_file;
  if (compile.preparation) {
    if (on_phase) on_phase("preparation", 1);
    const Preparation preparation(compile, on_dump);
    preparation_file = preparation.hlox();
    argument_bytes -= total_bytes(preparation.state().plan.results);
  }

  if (on_phase) on_phase("write", 1);
  const std::string program = write_program(compile, *state_->backend, state_->key);
  const std::string fixed = fixed_section(options.fixed);

  // The plan has a copy of each constant, and the file is about to be another.
  compile.module.literals.clear();
  HloxSections sections{.program = program,
                        .code = compile.code,
                        .constants = compile.plan.constants,
                        .fixed = fixed,
                        .preparation = preparation_file};
  state_->packed_module->add_to(sections, compile.plan);
  return {write_hlox(sections), argument_bytes, total_bytes(compile.plan.results),
          compile.plan.scratch_bytes};
}

}  // namespace hlod::compiler
