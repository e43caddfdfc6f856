#include "compiler/read/read.h"

#include <algorithm>
#include <string>

#include "compiler/read/hlo_proto/reader.h"
#include "compiler/read/hlo_text/reader.h"
#include "compiler/read/jax_export/branches.h"
#include "compiler/read/jax_export/reader.h"
#include "compiler/read/mlir/bytecode/reader.h"
#include "compiler/read/mlir/text/reader.h"
#include "compiler/read/stablehlo/importer.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kPassAModule = "Pass StableHLO, HLO text or a serialized HloModuleProto";

/// A kind of file that gets mistaken for a module.
struct Impostor {
  std::string_view mark, what, advice;
};

constexpr Impostor kByFirstBytes[] = {
    {"\x89HLOX", "a compiled .hlox executable", "Run or load it, or pass the module it came from"},
    {"\x1f\x8b", "gzip data", "Decompress it first"},
    {"\x28\xb5\x2f\xfd", "zstd data", "Decompress it first"},
    {"\xfd\x37zXZ", "xz data", "Decompress it first"},
    {"PK\x03\x04", "a zip or .npz archive", kPassAModule},
    {"\x93NUMPY", "a NumPy array", kPassAModule},
};

constexpr Impostor kByText[] = {
    {"entry_computation_name", "a proto in text or JSON form", "Serialize it as binary instead"},
    {"git-lfs.github.com", "a Git LFS pointer", "Fetch the real file with 'git lfs pull'"},
};

[[noreturn]] void refuse_impostor(const Impostor& file) {
  refuse("this is {}, not an HLO module. {}", file.what, file.advice);
}

/// A proto has control characters for tags from its first fields on. NUL and escape prove nothing,
/// as they also stray into text.
bool is_binary(std::string_view bytes) {
  return std::ranges::any_of(bytes.substr(0, 4096), [](char c) {
    return (c > 0 && c < '\t') || (c > '\r' && c < '\x1b');
  });
}

/// Only comments and strings can hold more than ASCII, so other characters need not survive.
std::string ascii_from_utf16(std::string_view bytes) {
  const int low = bytes.front() == '\xff' ? 0 : 1;
  std::string text;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const bool is_ascii = bytes[i + 1 - low] == 0 && (bytes[i + low] & 0x80) == 0;
    text += is_ascii ? bytes[i + low] : '?';
  }
  return text;
}

using MlirReader = const mlir::Operation&(std::string_view, mlir::Context&);

Module read_mlir(MlirReader read, std::string_view bytes, int partitions) {
  if (bytes.size() > INT32_MAX) refuse("the module is larger than the limit of 2 GiB");
  mlir::Context context;
  const mlir::Operation& module = mlir::without_other_platforms(read(bytes, context), context);
  return stablehlo::Importer(module, context, ModuleBuilder(partitions)).import();
}

/// MLIR text opens with an op or with the definition of an alias, after any comments.
bool begins_as_mlir(std::string_view text) {
  const auto skip_to = [&](size_t at) { text.remove_prefix(std::min(at, text.size())); };
  for (skip_to(text.find_first_not_of(kBlanks)); text.starts_with("//");) {
    skip_to(text.find_first_of("\r\n"));
    skip_to(text.find_first_not_of(kBlanks));
  }
  constexpr std::string_view kOpenings[] = {"module @",   "module attributes",  "module {",
                                            "func.func ", "\"builtin.module\"", "#loc"};
  return std::ranges::any_of(kOpenings,
                             [&](std::string_view each) { return text.starts_with(each); });
}

Module read_any_text(std::string_view text, int partitions) {
  if (text.find_first_not_of(kBlanks) == std::string_view::npos) refuse("the module is empty");
  if (begins_as_mlir(text)) return read_mlir(mlir::read_text, text, partitions);
  try {
    return read_text(text, partitions);
  } catch (const Error&) {
    // Neither language has to open in a fixed way, so the rest are told by what they mention.
    const std::string_view start = text.substr(0, 1 << 16);
    const auto mentions = [&](std::string_view mark) { return start.find(mark) != start.npos; };
    if (mentions("HloModule") || mentions("ENTRY")) throw;
    for (const Impostor& file : kByText) {
      if (mentions(file.mark)) refuse_impostor(file);
    }
    if (text.find("func.func") != text.npos) {
      return read_mlir(mlir::read_text, text, partitions);
    }
    refuse(
        "this is not an HLO module: HLO text begins with 'HloModule' and StableHLO text with "
        "'module' or 'func.func', but this with {}",
        in_quotes(text.substr(0, 40)));
  }
}

}  // namespace

Module read_module(std::string_view bytes, int partitions) {
  if (mlir::is_bytecode(bytes)) return read_mlir(mlir::read_bytecode, bytes, partitions);
  for (const Impostor& file : kByFirstBytes) {
    if (bytes.starts_with(file.mark)) refuse_impostor(file);
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return read_any_text(ascii_from_utf16(bytes), partitions);
  }
  if (constexpr auto kBom = "\xef\xbb\xbf"sv; bytes.starts_with(kBom)) {
    return read_any_text(bytes.substr(kBom.size()), partitions);
  }
  if (mlir::is_jax_export(bytes)) return read_mlir(mlir::read_jax_export, bytes, partitions);
  if (is_binary(bytes) && !bytes.starts_with("HloModule")) return read_proto(bytes, partitions);
  return read_any_text(bytes, partitions);
}

}  // namespace hlod::hlo
