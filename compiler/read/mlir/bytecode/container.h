#pragma once

// Splits a bytecode file into its sections, and indexes the tables that ops refer to. It decodes no
// attribute, type or op. The format is the same for every dialect, and is described in MLIR's
// manual, under "MLIR Bytecode Format".

#include <optional>
#include <string>
#include <vector>

#include "compiler/read/mlir/bytecode/cursor.h"

namespace hlod::mlir::bytecode {

inline constexpr std::string_view kMagic = "ML\xefR";

/// The versions of the container, each named for what it added. They are not StableHLO's versions.
enum Version : uint64_t {
  kDialectVersions = 1,
  kRegionSections = 2,
  kUseListOrders = 3,
  kOptionalArgumentLocations = 4,
  kProperties = 5,
  kNewestVersion = 6,
};

/// The dialects whose encodings hlod knows.
enum class Dialect : uint8_t { builtin, vhlo, stablehlo, chlo, sdy, other };

struct DialectName {
  std::string_view name;
  Dialect dialect;
};

struct OpName {
  std::string_view dialect;
  std::string_view name;  ///< Without the dialect.
  /// Whether the program that wrote the file knew the op. If not, its properties are a dictionary.
  bool was_registered;
};

/// An attribute or a type, still encoded.
struct Entry {
  Cursor bytes;
  uint32_t dialect;  ///< An index into Container::dialects.
  bool is_text;      ///< The bytes are MLIR's text, rather than the dialect's own encoding.
};

struct Container {
  size_t size = 0;  ///< Of the whole file.
  uint64_t version = 0;
  std::vector<std::string_view> strings;
  std::vector<DialectName> dialects;
  std::vector<OpName> op_names;
  std::vector<Entry> attributes;
  std::vector<Entry> types;
  std::vector<Cursor> properties;
  /// The data of `dense_resource` constants. A writer may leave a resource's data out.
  std::vector<std::optional<std::string_view>> resources;
  Cursor operations;

  /// Reads the index of a string.
  std::string_view string(Cursor& in) const { return in.look_up(strings, in.varint(), "string"); }
};

Container read_container(std::string_view file);

/// Refuses a part of the file that a newer StableHLO or MLIR wrote, and says how to convert it.
[[noreturn]] void refuse_as_too_new(const Cursor& in, std::string_view what);

}  // namespace hlod::mlir::bytecode
