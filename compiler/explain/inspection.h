// The description of a compiled module that `hloc inspect` shows.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/explain/parallelism.h"

namespace hlod::hlo {
struct Module;
}
namespace hlod::plan {
struct Plan;
}

namespace hlod::compiler {

/// What a module is, and what it compiles to, for people.
struct Inspection {
  struct Buffer {
    std::string type;
    int64_t bytes;
    std::string kind;     ///< "argument", "result", "constant" or "scratch"
    std::string made_by;  ///< The instruction, with its source location.
  };
  struct Kernel {
    std::string kind;  ///< "generated", "interpreted", or the name of a library kernel
    std::string work;
    int64_t steps;  ///< How many steps call this kernel.
  };

  std::vector<std::string> parameters, results;
  std::map<std::string, int64_t> ops;  ///< By opcode, as written and without dead code.
  int64_t argument_bytes = 0, result_bytes = 0, scratch_bytes = 0, constant_bytes = 0;
  int64_t code_bytes = 0;
  std::vector<Buffer> largest_buffers;
  std::vector<Kernel> kernels;             ///< The costliest first.
  std::optional<Parallelism> parallelism;  ///< Only for the CPU.

  // These describe the preparation, if the module has fixed arguments and there is one.
  std::vector<std::string> prepared;
  int64_t prepared_bytes = 0;
  std::vector<Kernel> preparation_kernels;
};

std::map<std::string, int64_t> count_ops(const hlo::Module& module);
void describe_plan(const hlo::Module& module, const plan::Plan& plan, Inspection& inspection);

/// A plan's steps, one to a line.
std::string to_text(const plan::Plan& plan);

}  // namespace hlod::compiler
