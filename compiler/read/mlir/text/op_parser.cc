#include "compiler/read/mlir/text/op_parser.h"

#include <algorithm>

#include "compiler/ir/module.h"
#include "support/text.h"

namespace hlod::mlir::text {
namespace {

void reset(OperationState& op, Place place) {
  op.place = place;
  op.result_groups.clear();
  op.operands.clear();
  op.operand_types.clear();
  op.result_types.clear();
  op.attributes.clear();
  op.regions.clear();
}

/// An op may repeat in its dictionary an attribute that its syntax has already given. As in MLIR,
/// the dictionary wins.
void keep_last_of_each_name(AttributeList& attributes) {
  if (attributes.size() < 2) return;
  std::ranges::reverse(attributes);
  std::ranges::stable_sort(attributes, {}, &NamedAttribute::name);
  attributes.erase(std::ranges::unique(attributes, {}, &NamedAttribute::name).begin(),
                   attributes.end());
}

}  // namespace

Operation OpParser::parse_operation() {
  if (std::ssize(states_) == region_depth_) states_.emplace_back();
  OperationState& op = states_[region_depth_];
  reset(op, scanner.place());
  parse_result_groups(op);
  if (scanner.peek() == '"') {
    op.name = parse_string(*this);
    parse_generic_operation(op);
  } else {
    parse_pretty_operation(*this, op);
  }
  const Location* location = parse_optional_location(*this);

  check_operand_types(op);
  const std::span<Value> operands = context.allocate<Value>(op.operands.size());
  std::ranges::transform(op.operands, operands.begin(), &OperationState::Operand::value);
  keep_last_of_each_name(op.attributes);
  return {.name = op.name,
          .operands = operands,
          .results = define_results(op),
          .attributes = context.copy(op.attributes),
          .regions = context.copy(op.regions),
          .location = location,
          .place = op.place};
}

void OpParser::parse_generic_operation(OperationState& op) {
  scanner.list('(', ')', [&] { parse_operand(op); });
  if (scanner.eat('<')) {
    parse_optional_attributes(op);
    scanner.expect('>');
  }
  if (scanner.peek() == '(') scanner.list('(', ')', [&] { parse_region(op); });
  parse_optional_attributes(op);
  scanner.expect(':');
  parse_function_type(*this, op.operand_types, op.result_types);
}

void OpParser::parse_operand(OperationState& op) {
  const Place place = scanner.place();
  const std::string_view name = scanner.prefixed_name('%', "an operand");
  const ValueRange values = bindings_[name].values;
  if (values.size == 0 || values.first < first_visible_) {
    refuse_at(place, "the value {} is not defined before this use", hlo::in_quotes(name));
  }
  const int64_t index = scanner.peek_adjacent() == '#' && scanner.eat('#') ? scanner.integer() : 0;
  if (index < 0 || index >= values.size) {
    refuse_at(place, "{} has no result #{}: its last is #{}", hlo::in_quotes(name), index,
              values.size - 1);
  }
  op.operands.push_back({values[static_cast<int32_t>(index)], name, place});
}

void OpParser::parse_operands(OperationState& op) {
  while (scanner.peek() == '%') {
    parse_operand(op);
    Scanner ahead = scanner;
    if (!ahead.eat(',') || ahead.peek() != '%') return;
    scanner = ahead;
  }
}

void OpParser::parse_optional_attributes(OperationState& op) {
  if (scanner.peek() != '{') return;
  for (const NamedAttribute& attribute : parse_dictionary(*this)->entries) {
    add_flattened(*this, op.attributes, attribute);
  }
}

Argument OpParser::parse_argument_name() {
  const Place place = scanner.place();
  return {.name = scanner.prefixed_name('%', "an argument"), .place = place};
}

Argument OpParser::parse_argument() {
  Argument argument = parse_argument_name();
  scanner.expect(':');
  argument.type = parse_type(*this);
  argument.location = parse_optional_location(*this);
  return argument;
}

void OpParser::parse_region(OperationState& op, std::vector<Argument> arguments) {
  if (++region_depth_ > kMaxNesting) {
    refuse_at(scanner.place(), "regions nest more than {} deep", kMaxNesting);
  }
  const size_t outer_definitions = replaced_.size();
  const Value outer_first_visible = first_visible_;
  if (op.name == "func.func" || op.name == "builtin.module") first_visible_ = context.value_count();

  scanner.expect('{');
  if (scanner.peek() == '^' && arguments.empty()) {
    scanner.prefixed_name('^', "a label");
    if (scanner.peek() == '(') {
      scanner.list('(', ')', [&] { arguments.push_back(parse_argument()); });
    }
    scanner.expect(':');
  }
  const ValueRange values{context.value_count(), static_cast<int32_t>(arguments.size())};
  for (const Argument& argument : arguments) {
    bind(argument.name, {context.add_value(argument.type), 1}, argument.place);
  }
  const auto locations = context.allocate<const Location*>(arguments.size());
  std::ranges::transform(arguments, locations.begin(), &Argument::location);

  std::vector<Operation> operations;
  while (!scanner.eat('}')) {
    if (scanner.peek() == '^') {
      refuse_at(scanner.place(), "this starts a second block, but StableHLO's regions have one");
    }
    operations.push_back(parse_operation());
  }
  op.regions.push_back({values, context.copy(operations).data(), operations.size(), locations});

  for (; replaced_.size() > outer_definitions; replaced_.pop_back()) {
    bindings_.at(replaced_.back().first) = replaced_.back().second;
  }
  first_visible_ = outer_first_visible;
  --region_depth_;
}

ValueRange OpParser::add_values(std::span<const Type* const> value_types) {
  const ValueRange values{context.value_count(), static_cast<int32_t>(value_types.size())};
  for (const Type* type : value_types) context.add_value(type);
  return values;
}

void OpParser::bind(std::string_view name, ValueRange values, Place place) {
  const int32_t index = bindings_.index_of(name);
  Binding& binding = bindings_.at(index);
  if (binding.values.size > 0 && binding.region_depth == region_depth_) {
    refuse_at(place, "the value {} is defined twice", hlo::in_quotes(name));
  }
  replaced_.emplace_back(index, std::exchange(binding, {values, region_depth_}));
}

void OpParser::parse_result_groups(OperationState& op) {
  if (scanner.peek() != '%') return;
  do {
    const Place place = scanner.place();
    const std::string_view name = scanner.prefixed_name('%', "the name of a result");
    const int64_t count = scanner.eat(':') ? scanner.integer() : 1;
    if (count < 1 || count > INT32_MAX) refuse_at(place, "{} is not a number of results", count);
    op.result_groups.push_back({name, count, place});
  } while (scanner.eat(','));
  scanner.expect('=');
}

void OpParser::check_operand_types(const OperationState& op) const {
  if (op.operands.size() != op.operand_types.size()) {
    refuse_at(op.place, "{} has {}, but its type lists {}", hlo::in_quotes(op.name),
              count_of(op.operands.size(), "operand"), op.operand_types.size());
  }
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const auto& [value, name, place] = op.operands[i];
    if (&context.type_of(value) == op.operand_types[i]) continue;
    refuse_at(place, "{} is used as {}, but was defined as {}", hlo::in_quotes(name),
              describe(*op.operand_types[i]), describe(context.type_of(value)));
  }
}

ValueRange OpParser::define_results(const OperationState& op) {
  const ValueRange results = add_values(op.result_types);
  int64_t named = 0;
  for (const auto& group : op.result_groups) named += group.count;
  if (named != 0 && named != results.size) {
    refuse_at(op.place, "{} has {}, but is assigned to {}", hlo::in_quotes(op.name),
              count_of(results.size, "result"), named);
  }
  Value next = results.first;
  for (const auto& [name, count, place] : op.result_groups) {
    bind(name, {next, static_cast<int32_t>(count)}, place);
    next += static_cast<int32_t>(count);
  }
  return results;
}

}  // namespace hlod::mlir::text
