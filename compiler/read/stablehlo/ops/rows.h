#pragma once

// The table of the ops that can be imported. Each file of this folder adds the rows for one family.

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "compiler/read/stablehlo/op_import.h"

namespace hlod::stablehlo {

/// An attribute that carries over to the IR under another name.
struct Field {
  enum class Form : uint8_t {
    number,    ///< It must be present.
    or_zero,   ///< A number that is 0 if it is absent.
    optional,  ///< A number or a boolean, which the IR leaves out if it is 0.
    list,
    real,
    keyword,  ///< One of the IR's words for the attribute: see spelling.h.
  };

  std::string_view name;
  Attr attr;
  Form form = Form::list;
};

struct Row {
  /// An op's name. With '@' before it, the target of a stablehlo.custom_call.
  std::string_view name;
  /// Emits instructions, and returns one for each of the op's results.
  Ids (*import)(OpImport&);
  // These serve functions that several rows share.
  Op op = Op::tuple;
  std::initializer_list<Field> fields = {};
};

const Row* find_row(std::string_view name);

// Functions that may serve as a row's `import`.

/// Emits the row's op, with the same operands and results, and the row's fields.
Ids import_directly(OpImport& in);
/// The results are the operands.
Ids import_identity(OpImport& in);
Ids import_scan(OpImport& in);

// Steps that the rows of several families share.

/// The row's fields, read from the op.
Attributes read_fields(const OpImport& in);
/// Those, and a window of these `sizes`, whose dilations the op gives under these names.
Attributes read_window(const OpImport& in, Ints sizes, const Ints& padding,
                       std::string_view base_dilation, std::string_view window_dilation);
/// The result's shape, whose sizes are that operand's elements if it is a constant.
const Shape* shape_from_operand(OpImport& in, size_t index);
/// Notes that hlod lacks the op where `what` is no constant.
Ids unsupported_at_run_time(OpImport& in, std::string_view what);
/// Emits a custom call that the IR knows by `target`: see compiler/ir/custom_calls.h.
Ids import_custom_call(OpImport& in, std::string_view target, std::string_view config);
/// Converts `x` to the type in which a region works, if that is the same kind of number.
Id promote(Emitter& emit, Id x, ElementType element);
/// Closes the region of an op that has no way to pass captures in.
ComputationId close_alone(OpImport& in, Body body);
/// A computation that adds two scalars.
ComputationId adder(OpImport& in, ElementType element);
Id sum(OpImport& in, Id x, Ints dimensions);

// The families.

std::span<const Row> elementwise_rows();
std::span<const Row> movement_rows();
std::span<const Row> control_flow_rows();
std::span<const Row> reduction_rows();
std::span<const Row> product_rows();
std::span<const Row> collective_rows();
std::span<const Row> custom_call_rows();
std::span<const Row> chlo_rows();
std::span<const Row> sharding_rows();

/// Imports a composite as ops of the IR, if hlod knows it. Otherwise its decomposition is called.
std::optional<Ids> import_known_composite(OpImport& composite);

/// Reads what the module and its entry function say about shardings and donation.
void import_signature(Importer& importer, const mlir::Operation& function, hlo::Computation& entry);

}  // namespace hlod::stablehlo
