#include "tests/fuzz/libfuzzer/read_and_plan.h"

#include <algorithm>

#include "compiler/backend/cpu/cpu_backend.h"
#include "compiler/ir/canonical.h"
#include "compiler/passes/spmd/partition.h"
#include "compiler/pipeline.h"
#include "compiler/plan/planning.h"
#include "compiler/read/hlo_proto/reader.h"
#include "compiler/read/hlo_proto/writer.h"
#include "runtime/exec/cpu_program.h"
#include "runtime/ffi/failure.h"
#include "tests/fuzz/libfuzzer/refusal.h"

namespace hlod::fuzz {
namespace {

/// Some expansions rightly take time and memory in step with their arrays.
bool is_small(const hlo::Module& module) {
  constexpr int64_t kMostElements = 1 << 20;
  return std::ranges::all_of(module.computations, [](const hlo::Computation& computation) {
    return std::ranges::all_of(computation.instructions, [](const hlo::Instruction& in) {
      return in.shape->elements() <= kMostElements;
    });
  });
}

/// Refusing what hlod itself wrote is a finding.
template <class Step>
auto must_accept(const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    fail(Fault::internal, "hlod refused its own output: {}", error.what());
  }
}

void load(const proto::Executable& program) try {
  ffi::CallSites foreign_calls;
  cpu::Program(program, {.code = "\xcc"}, Isa::portable, {}, foreign_calls);
} catch (const ffi::Failure& failure) {
  if (failure.code() != ffi::abi::Code::not_found) throw;  // This process has no handlers.
}

}  // namespace

proto::Executable plan_program(hlo::Module module, const compiler::Options& options) {
  const auto backend = cpu::make_backend(Isa::avx2, options.level);
  compiler::CompileState state{options, std::move(module)};
  compiler::run_pipeline(state, *backend);
  proto::Executable program;
  program.set_kernel_interface(kKernelInterface);
  program.set_target("cpu:portable");
  program.set_replicas(options.replicas);
  plan::write_signature(state.plan, program);
  backend->write_steps(state.plan, program);
  return program;
}

void read_and_plan(hlo::Module (*read)(std::string_view, int partitions), std::string_view bytes) {
  allow_refusal([&] {
    hlo::Module module = read(bytes, /*partitions=*/0);
    passes::partition_keeping_shapes(module);
    hlo::canonicalize(module);
    hlo::Module copy = must_accept([&] { return hlo::read_proto(hlo::write_proto(module)); });
    hlo::canonicalize(copy);
    if (hlo::canonical_digest(copy) != hlo::canonical_digest(module)) {
      fail(Fault::internal, "the module that an executable would carry is another module");
    }
    if (!is_small(module)) return;
    // The length picks the options, so that an input costs one compile and still replays alone.
    const compiler::Options options{.level = bytes.size() % 3 == 0 ? Level::eager : Level::o2,
                                    .replicas = bytes.size() % 4 == 0 ? 1 : 4,
                                    .verify = true};
    const proto::Executable program = plan_program(std::move(module), options);
    must_accept([&] { load(program); });
  });
}

}  // namespace hlod::fuzz
