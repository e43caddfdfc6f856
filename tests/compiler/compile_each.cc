// compile_each LEVEL MODULE...
// Compiles each module in this process, and prints its bytes of scratch memory. The growth tests
// run it under callgrind, which counts the instructions of each call of compile_one.

#include <fstream>
#include <iostream>
#include <sstream>

#include "compiler/compiler.h"

extern "C" [[gnu::noinline]] int64_t compile_one(const char* module, const char* level) {
  const hlod::compiler::Options options{hlod::parse_level(level), hlod::CpuTarget{hlod::Isa::avx2}};
  return hlod::compiler::Compilation(module, options).finish().scratch_bytes;
}

int main(int argc, char** argv) {
  hlod::compiler::warm_up();
  for (int i = 2; i < argc; ++i) {
    std::ostringstream text;
    text << std::ifstream(argv[i]).rdbuf();
    std::cout << compile_one(text.str().c_str(), argv[1]) << '\n';
  }
}
