#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/read/mlir/operation.h"
#include "compiler/read/stablehlo/emitter.h"

namespace hlod::stablehlo {

class Importer;
struct Body;
struct Row;

/// Reads attributes by name, and refuses one that is missing or of the wrong kind.
class AttributeReader {
 public:
  explicit AttributeReader(mlir::NamedAttributes attributes) : attributes_(attributes) {}

  const mlir::Attribute* find(std::string_view name) const { return mlir::find(attributes_, name); }
  const mlir::Attribute& attribute(std::string_view name) const;
  const mlir::Attribute& attribute(std::string_view name, mlir::Attribute::Kind kind) const;
  int64_t integer(std::string_view name, std::optional<int64_t> if_absent = std::nullopt) const;
  double real(std::string_view name) const;
  std::string_view text(std::string_view name,
                        std::optional<std::string_view> if_absent = std::nullopt) const;
  // These are false or empty if the attribute is absent.
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  Ints integers(std::string_view name) const;
  mlir::NamedAttributes dictionary(std::string_view name) const;

 private:
  mlir::NamedAttributes attributes_;
};

/// One op while it is imported: all that the function in its row needs. That function reports
/// what is wrong with refuse(), and the importer adds the op's name and place.
class OpImport : public Emitter, public AttributeReader {
 public:
  OpImport(Importer& importer, Body& body, const mlir::Operation& op, hlo::OriginId origin,
           Ids operands);

  Importer& importer() const { return importer_; }
  Body& body() const { return body_; }
  const mlir::Operation& op() const { return op_; }
  const Row& row() const { return *row_; }

  const Ids& operands() const { return operands_; }
  Id operand(size_t index) const;
  void expect_operands(size_t count) const;
  const mlir::Region& region(size_t index) const;

  int result_count() const { return op_.results.size; }
  const mlir::Type& result_type(int index) const;
  /// Whether the result's type leaves a size open. Only some rows can work such a size out.
  bool has_dynamic_result() const;
  const Shape* result_shape(int index);
  /// The shape of the only result, or else a tuple of them all.
  const Shape* result_shape();
  /// The op's results, given an instruction whose shape is result_shape().
  Ids results(Id whole) { return result_count() == 1 ? Ids{whole} : members(whole); }

  /// Imports the op by the row named `name`, with these attributes in place of its own.
  /// It gives nothing if there is no such row.
  std::optional<Ids> import_as(std::string_view name, mlir::NamedAttributes attributes) const;
  /// Imports a region into the op's own computation, and gives what it returns.
  Ids inline_region(size_t index, const Ids& arguments);

  /// Notes something that hlod cannot run, such as "op 'x'", and gives stand-ins for the results.
  /// Importing goes on, so that one message can list all of them.
  Ids unsupported(const std::string& what);

 private:
  Ids stand_ins();

  Importer& importer_;
  Body& body_;
  const mlir::Operation& op_;
  const Row* row_ = nullptr;
  Ids operands_;

  friend class Importer;
};

}  // namespace hlod::stablehlo
