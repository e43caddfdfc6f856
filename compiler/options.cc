#include "compiler/compiler.h"
#include "compiler/ir/replicas.h"
#include "runtime/abi/cuda_target.h"
#include "runtime/abi/isa.h"
#include "support/error.h"

namespace hlod::compiler {

Options resolve(Options options) {
  if (options.level == "0") options.level = "eager";
  if (options.level != "eager" && options.level != "1" && options.level != "2" &&
      options.level != "3") {
    fail(Fault::usage, "there is no level '{}'; the levels are eager (or 0), 1, 2 and 3",
         options.level);
  }
  if (options.check_nan) options.level = "eager";
  if (options.target == "cpu") options.target = fmt::format("cpu:{}", name(host_isa()));
  if (options.target == "cuda" || options.target == "cuda:fast") {
    fail(Fault::usage, "no GPU is looked for here, so name its kind: cuda:sm_80 or cuda:sm_90");
  }
  if (!isa_of_target(options.target) && !cuda::parse_target(options.target)) {
    fail(Fault::usage,
         "there is no target '{}'; the targets are cpu, cpu:portable, cpu:avx2, cpu:avx512, "
         "cuda, cuda:sm_80 and cuda:sm_90, and those for cuda with :fast at the end",
         options.target);
  }
  if (options.replicas < 0 || options.replicas > hlo::kMostReplicas) {
    fail(Fault::usage, "there can be 1 to {} replicas, not {}", hlo::kMostReplicas,
         options.replicas);
  }
  return options;
}

}  // namespace hlod::compiler
