#include "compiler/options.h"

#include "compiler/ir/replicas.h"
#include "runtime/abi/isa.h"
#include "support/error.h"

namespace hlod::compiler {
namespace {

void resolve_target(CpuTarget& cpu) {
  if (!cpu.isa) cpu.isa = host_isa();
}

void resolve_target(const CudaTarget& gpu) {
  if (gpu.architecture) return;
  fail(Fault::usage, "no GPU is looked for here, so name its kind: cuda:sm_80 or cuda:sm_90");
}

void resolve_target(const ExternalTarget& external) { reject_target(external); }

}  // namespace

Options resolve(Options options) {
  if (options.level == Level::tiered) fail(Fault::usage, "only a client can take the level tiered");
  if (options.check_nan) options.level = Level::eager;
  std::visit([](auto& target) { resolve_target(target); }, options.target);
  if (options.replicas < 0 || options.replicas > hlo::kMostReplicas) {
    fail(Fault::usage, "there can be 1 to {} replicas, not {}", hlo::kMostReplicas,
         options.replicas);
  }
  return options;
}

}  // namespace hlod::compiler
