// Reads MLIR bytecode or a jax.export payload, and imports it.

#include "compiler/read/jax_export/reader.h"
#include "compiler/read/mlir/bytecode/reader.h"
#include "compiler/read/stablehlo/importer.h"
#include "tests/fuzz/libfuzzer/read_and_plan.h"

namespace hlod::fuzz {
namespace {

hlo::Module read(std::string_view bytes, int partitions) {
  mlir::Context context;
  const mlir::Operation& module = mlir::is_jax_export(bytes) ? mlir::read_jax_export(bytes, context)
                                                             : mlir::read_bytecode(bytes, context);
  return stablehlo::Importer(module, context, hlo::ModuleBuilder(partitions)).import();
}

}  // namespace
}  // namespace hlod::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  hlod::fuzz::read_and_plan(hlod::fuzz::read, {data, size});
  return 0;
}
