// fuzz_seeds CORPUS MODULE...   writes each module, in every form, to CORPUS/TARGET

#include <filesystem>

#include "compiler/ir/canonical.h"
#include "compiler/passes/spmd/partition.h"
#include "compiler/read/hlo_proto/writer.h"
#include "compiler/read/hlo_text/printer.h"
#include "compiler/read/read.h"
#include "proto/hlox.h"
#include "support/files.h"
#include "tests/fuzz/libfuzzer/read_and_plan.h"
#include "tests/fuzz/libfuzzer/refusal.h"

namespace hlod::fuzz {
namespace {

const char* target_for(const std::filesystem::path& file) {
  const std::filesystem::path extension = file.extension();
  if (extension == ".hlo") return "text";
  if (extension == ".mlir") return "mlir";
  return extension == ".pb" ? "proto" : "bytecode";
}

void write_seeds(const std::filesystem::path& corpus, const std::filesystem::path& file) {
  const auto write = [&](const char* target, std::string_view form, std::string_view bytes) {
    std::filesystem::create_directories(corpus / target);
    write_file_atomically(corpus / target / fmt::format("{}.{}", file.filename().string(), form),
                          bytes);
  };
  const std::string bytes = read_file(file);
  write(target_for(file), "given", bytes);
  for (const Level level : {Level::eager, Level::o2}) {
    hlo::Module module = hlo::read_module(bytes);
    passes::partition_keeping_shapes(module);
    hlo::canonicalize(module);
    const std::string serialized = hlo::write_proto(module);
    const std::string compressed = compress_module(serialized);
    write("text", "printed", hlo::to_text(module));
    write("proto", "written", serialized);
    write("loader", "zstd", compressed);
    const std::string program = plan_program(std::move(module), {level}).SerializeAsString();
    write("loader", name(level), program);
    write("loader", "hlox", write_hlox({.program = program, .code = "\xcc", .module = compressed}));
  }
}

}  // namespace
}  // namespace hlod::fuzz

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    hlod::fuzz::allow_refusal([&] { hlod::fuzz::write_seeds(argv[1], argv[i]); });
  }
}
