// Reads MLIR text and imports it.

#include "compiler/read/mlir/text/reader.h"
#include "compiler/read/stablehlo/importer.h"
#include "tests/fuzz/libfuzzer/read_and_plan.h"

namespace hlod::fuzz {
namespace {

hlo::Module read(std::string_view text, int partitions) {
  mlir::Context context;
  const mlir::Operation& module = mlir::read_text(text, context);
  return stablehlo::Importer(module, context, hlo::ModuleBuilder(partitions)).import();
}

}  // namespace
}  // namespace hlod::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  hlod::fuzz::read_and_plan(hlod::fuzz::read, {data, size});
  return 0;
}
