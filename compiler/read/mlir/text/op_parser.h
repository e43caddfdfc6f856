#pragma once

// Parses ops and regions, and keeps track of the SSA values that are in scope.

#include <deque>
#include <string_view>
#include <vector>

#include "compiler/read/mlir/text/parser.h"

namespace hlod::mlir::text {

/// The op that is being read. Each part of its syntax adds to these lists.
struct OperationState {
  struct Operand {
    Value value;
    std::string_view name;
    Place place;
  };
  /// Stands for `%name:count` before the equals sign.
  struct ResultGroup {
    std::string_view name;
    int64_t count;
    Place place;
  };

  std::string_view name;
  Place place;
  std::vector<ResultGroup> result_groups;
  std::vector<Operand> operands;
  Types operand_types;  ///< As the op declares them. They must be the operands' own.
  Types result_types;
  AttributeList attributes;
  std::vector<Region> regions;
};

/// An argument of a region, before it has become a value.
struct Argument {
  std::string_view name;
  const Type* type = nullptr;
  Place place;
  const Location* location = nullptr;
};

class OpParser : public Parser {
 public:
  using Parser::Parser;

  Operation parse_operation();
  /// Reads what follows the name of an op in the generic form.
  void parse_generic_operation(OperationState& op);

  /// Reads `%name` or `%name#1`.
  void parse_operand(OperationState& op);
  /// Reads any number of operands with commas between them. It leaves a comma that follows them.
  void parse_operands(OperationState& op);
  /// Reads `{name = attribute, ...}` if it comes next.
  void parse_optional_attributes(OperationState& op);
  /// Reads the name of a region's argument.
  Argument parse_argument_name();
  /// Reads `%name: type`, and any location after it.
  Argument parse_argument();
  /// Reads `{ ops }`. Its arguments are `arguments`, or else those of a label such as `^bb0(...):`.
  void parse_region(OperationState& op, std::vector<Argument> arguments = {});

  ValueRange add_values(std::span<const Type* const> value_types);

 private:
  /// What a name such as `%x` stands for.
  struct Binding {
    ValueRange values;
    int region_depth = 0;
  };

  void bind(std::string_view name, ValueRange values, Place place);
  void parse_result_groups(OperationState& op);
  void check_operand_types(const OperationState& op) const;
  ValueRange define_results(const OperationState& op);

  NameTable<Binding> bindings_;
  /// What each definition in an open region replaced, so that the region's end can restore it.
  std::vector<std::pair<int32_t, Binding>> replaced_;
  /// A function cannot see the values that were defined before it.
  Value first_visible_ = 0;
  int region_depth_ = 0;
  /// One state for each depth, which keeps its memory from one op to the next.
  std::deque<OperationState> states_;
};

// op_formats.cc

/// Reads the name of an op in the pretty form, and the rest of the op.
void parse_pretty_operation(OpParser& parser, OperationState& op);

// op_directives.cc

/// Reads a part of an op's pretty form that the format language cannot describe.
using Directive = void (*)(OpParser& parser, OperationState& op);

/// Finds a directive by the name that formats call it, or returns null.
Directive find_directive(std::string_view name);

}  // namespace hlod::mlir::text
