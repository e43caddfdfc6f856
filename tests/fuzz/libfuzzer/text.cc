// Reads HLO text by way of read_module, so the guesses at encodings and other formats are covered.

#include "compiler/read/read.h"
#include "tests/fuzz/libfuzzer/read_and_plan.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  hlod::fuzz::read_and_plan(hlod::hlo::read_module, {data, size});
  return 0;
}
