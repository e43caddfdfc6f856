// Reads every input as a serialized HloModuleProto, even one that looks like text.

#include "compiler/read/hlo_proto/reader.h"
#include "tests/fuzz/libfuzzer/read_and_plan.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  hlod::fuzz::read_and_plan(hlod::hlo::read_proto, {data, size});
  return 0;
}
