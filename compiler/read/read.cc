#include "compiler/read/read.h"

#include <algorithm>
#include <string>

#include "compiler/read/hlo_proto/reader.h"
#include "compiler/read/hlo_text/reader.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kConvertStableHlo =
    "Convert it to HLO first; in JAX, use lowered.compiler_ir('hlo')";

/// A kind of file that gets mistaken for a module.
struct Impostor {
  std::string_view mark, what, advice;
};

constexpr Impostor kByFirstBytes[] = {
    {"ML\xefR", "MLIR bytecode, such as StableHLO", kConvertStableHlo},
    {"\x89HLOX", "a compiled .hlox executable", "Run or load it, or pass the module it came from"},
    {"\x1f\x8b", "gzip data", "Decompress it first"},
    {"\x28\xb5\x2f\xfd", "zstd data", "Decompress it first"},
    {"\xfd\x37zXZ", "xz data", "Decompress it first"},
    {"PK\x03\x04", "a zip or .npz archive", "Pass HLO text or a serialized HloModuleProto"},
    {"\x93NUMPY", "a NumPy array", "Pass HLO text or a serialized HloModuleProto"},
};

constexpr Impostor kByText[] = {
    {"func.func", "MLIR text, such as StableHLO", kConvertStableHlo},
    {"module @", "MLIR text, such as StableHLO", kConvertStableHlo},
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

Module read_text_or_explain(std::string_view text) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) refuse("the module is empty");
  try {
    return read_text(text);
  } catch (const Error&) {
    const std::string_view start = text.substr(0, 1 << 16);
    const auto mentions = [&](std::string_view mark) { return start.find(mark) != start.npos; };
    if (mentions("HloModule") || mentions("ENTRY")) throw;
    for (const Impostor& file : kByText) {
      if (mentions(file.mark)) refuse_impostor(file);
    }
    refuse("this is not an HLO module: HLO text begins with 'HloModule', and this with {}",
           in_quotes(text.substr(0, 40)));
  }
}

}  // namespace

Module read_module(std::string_view bytes) {
  for (const Impostor& file : kByFirstBytes) {
    if (bytes.starts_with(file.mark)) refuse_impostor(file);
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return read_text_or_explain(ascii_from_utf16(bytes));
  }
  if (constexpr auto kBom = "\xef\xbb\xbf"sv; bytes.starts_with(kBom)) {
    return read_text_or_explain(bytes.substr(kBom.size()));
  }
  if (is_binary(bytes) && !bytes.starts_with("HloModule")) return read_proto(bytes);
  return read_text_or_explain(bytes);
}

}  // namespace hlod::hlo
