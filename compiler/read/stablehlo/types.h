#pragma once

#include <string>
#include <unordered_map>

#include "compiler/read/mlir/operation.h"
#include "compiler/read/module_builder.h"

namespace hlod::stablehlo {

/// The element type that MLIR names so, if hlod has it.
std::optional<ElementType> element_type(std::string_view name);

bool is_dynamic(const mlir::Type& type);

/// Turns MLIR's types into shapes, each once.
class TypeConverter {
 public:
  explicit TypeConverter(hlo::ModuleBuilder& builder) : builder_(builder) {}

  /// Gives a stand-in for a type that hlod lacks, and notes that against `origin`.
  const hlo::Shape* shape(const mlir::Type& type, hlo::OriginId origin);
  /// Whether a value of that shape has that type. A dynamic size matches any.
  bool matches(const mlir::Type& type, const hlo::Shape& shape);

 private:
  struct Converted {
    const hlo::Shape* shape = nullptr;
    std::string unsupported;
    int depth = 0;
    int64_t size = 1;  ///< Its arrays and tuples, at any depth.
  };

  const Converted& convert(const mlir::Type& type);
  Converted convert_array(const mlir::Type& type);
  Converted convert_tuple(const mlir::Type& type);

  hlo::ModuleBuilder& builder_;
  std::unordered_map<const mlir::Type*, Converted> converted_;
};

}  // namespace hlod::stablehlo
