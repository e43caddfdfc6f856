#include "compiler/read/stablehlo/op_import.h"

#include "compiler/ir/bounds.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

using Kind = mlir::Attribute::Kind;

constexpr size_t kLongestList = 1 << 14;

std::string_view describe(Kind kind) {
  switch (kind) {
    case Kind::boolean: return "true or false";
    case Kind::integer: return "an integer";
    case Kind::real: return "a floating-point number";
    case Kind::string: return "a string";
    case Kind::type: return "a type";
    case Kind::integers: return "a list of integers";
    case Kind::dense: return "a dense tensor";
    case Kind::array: return "an array";
    case Kind::dictionary: return "a dictionary";
    case Kind::opaque: break;
  }
  return "of another kind";
}

/// Rows may add such numbers, or multiply two after a check, without overflow.
int64_t in_range(std::string_view name, int64_t value) {
  if (value < -hlo::kMaxSize || value > hlo::kMaxSize) refuse("{} is out of range", name);
  return value;
}

}  // namespace

const mlir::Attribute& AttributeReader::attribute(std::string_view name) const {
  const mlir::Attribute* found = find(name);
  if (!found) refuse("the attribute {} is missing", name);
  return *found;
}

const mlir::Attribute& AttributeReader::attribute(std::string_view name, Kind kind) const {
  const mlir::Attribute& found = attribute(name);
  if (found.kind != kind) refuse("the attribute {} should be {}", name, describe(kind));
  return found;
}

int64_t AttributeReader::integer(std::string_view name, std::optional<int64_t> if_absent) const {
  const mlir::Attribute* found = find(name);
  if (!found && if_absent) return *if_absent;
  if (found && found->kind == Kind::boolean) return found->integer;
  return in_range(name, attribute(name, Kind::integer).integer);
}

double AttributeReader::real(std::string_view name) const {
  return attribute(name, Kind::real).real;
}

std::string_view AttributeReader::text(std::string_view name,
                                       std::optional<std::string_view> if_absent) const {
  return if_absent && !find(name) ? *if_absent : attribute(name, Kind::string).text;
}

Ints AttributeReader::integers(std::string_view name) const {
  const mlir::Attribute* found = find(name);
  if (!found) return {};
  std::optional<Ints> values = mlir::as_integers(*found);
  if (!values) refuse("the attribute {} should be {}", name, describe(Kind::integers));
  // Bytecode can share one list among all its ops, each of which would get a copy.
  if (values->size() > kLongestList) refuse("{} has more than {} items", name, kLongestList);
  for (const int64_t value : *values) in_range(name, value);
  return std::move(*values);
}

mlir::NamedAttributes AttributeReader::dictionary(std::string_view name) const {
  return find(name) ? attribute(name, Kind::dictionary).entries : mlir::NamedAttributes();
}

OpImport::OpImport(Importer& importer, Body& body, const mlir::Operation& op, hlo::OriginId origin,
                   Ids operands)
    : Emitter(importer.builder(), body.computation, origin),
      AttributeReader(op.attributes),
      importer_(importer),
      body_(body),
      op_(op),
      operands_(std::move(operands)) {}

Id OpImport::operand(size_t index) const {
  if (index >= operands_.size()) refuse("operand {} is missing", index);
  return operands_[index];
}

void OpImport::expect_operands(size_t count) const {
  if (operands_.size() != count) refuse("it takes {} operand{}", count, count == 1 ? "" : "s");
}

const mlir::Region& OpImport::region(size_t index) const {
  if (index >= op_.regions.size()) refuse("region {} is missing", index);
  return op_.regions[index];
}

const mlir::Type& OpImport::result_type(int index) const {
  if (index >= result_count()) refuse("result {} is missing", index);
  return importer_.context().type_of(op_.results[index]);
}

bool OpImport::has_dynamic_result() const { return is_dynamic(result_type(0)); }

const Shape* OpImport::result_shape(int index) {
  return importer_.shape(result_type(index), origin());
}

const Shape* OpImport::result_shape() {
  if (result_count() == 1) return result_shape(0);
  std::vector<const Shape*> members(result_count());
  for (int i = 0; i < result_count(); ++i) members[i] = result_shape(i);
  return builder().tuple(std::move(members));
}

std::optional<Ids> OpImport::import_as(std::string_view name,
                                       mlir::NamedAttributes attributes) const {
  const Row* row = find_row(name);
  if (!row) return std::nullopt;
  mlir::Operation renamed = op_;
  renamed.name = name;
  renamed.attributes = attributes;
  OpImport in(importer_, body_, renamed, origin(), operands_);
  in.row_ = row;
  return row->import(in);
}

Ids OpImport::inline_region(size_t index, const Ids& arguments) {
  return importer_.inline_region(body_, region(index), arguments, origin());
}

Ids OpImport::unsupported(const std::string& what) {
  builder().note_unsupported(what, origin());
  return stand_ins();
}

Ids OpImport::stand_ins() {
  Ids results(result_count());
  for (int i = 0; i < result_count(); ++i) results[i] = add(Op::parameter, result_shape(i), {});
  return results;
}

}  // namespace hlod::stablehlo
