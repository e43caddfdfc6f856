#include "compiler/ir/shape_rules/check.h"

#include <algorithm>

#include "compiler/ir/bounds.h"
#include "compiler/ir/spelling.h"
#include "compiler/read/hlo_text/attribute_syntax.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

std::string shortened(std::string text) {
  constexpr size_t kLongest = 600;
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

/// Prints `count` items in parentheses, or as many as a message has room for.
template <class Print>
std::string parenthesized(size_t count, Print print) {
  constexpr size_t kMost = 24;
  std::string text;
  for (size_t i = 0; i < std::min(count, kMost); ++i) text += (i > 0 ? ", " : "") + print(i);
  return "(" + shortened(text) +
         (count > kMost ? fmt::format(", and {} more)", count - kMost) : ")");
}

std::string brief(const Shape& shape) { return shortened(to_string(shape)); }

std::string spell(ElementType element, IntSpan dims = {}) {
  return to_string(ArrayType{element, Ints(dims.begin(), dims.end())});
}

std::string spell_each(const ElementTypes& elements, IntSpan dims = {}) {
  return parenthesized(elements.size(), [&](size_t i) { return spell(elements[i], dims); });
}

std::string spell_results(const ElementTypes& elements, IntSpan dims = {}) {
  return elements.size() == 1 ? spell(elements[0], dims) : spell_each(elements, dims);
}

bool is(const Shape& shape, ElementType element, IntSpan dims = {}) {
  return shape.element == element && std::ranges::equal(shape.dims, dims);
}

bool is_results(const Shape& shape, const ElementTypes& elements, IntSpan dims = {}) {
  if (elements.size() == 1) return is(shape, elements[0], dims);
  return shape.is_tuple() &&
         std::ranges::equal(shape.members, elements, [&](const Shape* member, ElementType element) {
           return is(*member, element, dims);
         });
}

[[noreturn]] void wrong_result(const Check& check, const std::string& expected) {
  check.fail("the result should be " + expected);
}

[[noreturn]] void wrong_callee(const Check& check, int i, const std::string& parameters,
                               const std::string& result) {
  const Computation& callee = check.callee(i);
  const std::string actual = parenthesized(callee.parameters.size(), [&](size_t p) {
    return brief(*callee[callee.parameters[p]].shape);
  });
  check.fail(fmt::format("{} should be {} -> {}, but is {} -> {}",
                         callee_role(check.instruction, i), parameters, result, actual,
                         brief(*callee[callee.root].shape)));
}

}  // namespace

void Check::fail(std::string_view reason) const {
  refuse("{}: {}, in {} {}{}{}", describe(module, instruction), reason, brief(result()),
         info(instruction.op).name,
         parenthesized(operands(), [&](int i) { return brief(operand(i)); }),
         shortened(print_attributes(instruction)));
}

const Shape& Check::operand(int i) const {
  if (i >= operands()) fail(fmt::format("operand {} is missing", i));
  return *computation[instruction.operands[i]].shape;
}

const Shape& Check::array(int i, rules::Kinds kinds) const {
  const Shape& shape = operand(i);
  if (!shape.is_array()) fail(fmt::format("operand {} must be an array", i));
  if ((rules::only(info(shape.element).kind) & kinds) == 0) {
    fail(fmt::format("operand {} cannot have {} elements", i, info(shape.element).name));
  }
  return shape;
}

ElementTypes Check::parallel_arrays(int first, int count) const {
  const Ints& dims = array(first).dims;
  ElementTypes elements;
  for (int i = first; i < first + count; ++i) {
    elements.push_back(array(i).element);
    operand_is(i, elements.back(), dims);
  }
  return elements;
}

void Check::operand_is(int i, ElementType element, IntSpan dims) const {
  if (!is(operand(i), element, dims)) {
    fail(fmt::format("operand {} should be {}", i, spell(element, dims)));
  }
}

const Shape& Check::result_array() const {
  require(result().is_array(), "the result must be an array");
  return result();
}

void Check::result_is(const Shape& shape) const {
  if (&shape != &result()) wrong_result(*this, brief(shape));
}

void Check::result_is(ElementType element, IntSpan dims) const {
  if (!is(result(), element, dims)) wrong_result(*this, spell(element, dims));
}

void Check::result_is_tuple(const std::vector<ArrayType>& members) const {
  const auto same = [](const Shape* a, const ArrayType& b) { return is(*a, b.element, b.dims); };
  if (result().is_tuple() && std::ranges::equal(result().members, members, same)) return;
  wrong_result(*this,
               parenthesized(members.size(), [&](size_t i) { return to_string(members[i]); }));
}

void Check::results_are(const ElementTypes& elements, IntSpan dims) const {
  if (!is_results(result(), elements, dims)) wrong_result(*this, spell_results(elements, dims));
}

const Ints& Check::list(Attr attr, size_t length) const {
  const Ints& values = list(attr);
  if (values.size() != length) {
    fail(fmt::format("{} should have length {}", text_name(instruction.op, attr), length));
  }
  return values;
}

const Ints& Check::dimensions(Attr attr, int rank) const {
  const Ints& values = list(attr);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0 || values[i] >= rank) {
      fail(fmt::format("{} names dimension {} of an array of rank {}",
                       text_name(instruction.op, attr), values[i], rank));
    }
    if (contains(IntSpan(values).first(i), values[i])) {
      fail(fmt::format("{} names dimension {} twice", text_name(instruction.op, attr), values[i]));
    }
  }
  return values;
}

int Check::dimension(Attr attr, int rank) const {
  list(attr, 1);
  return static_cast<int>(dimensions(attr, rank).front());
}

void Check::callee_is(int i, const std::vector<const Shape*>& parameters,
                      const Shape& result) const {
  const Computation& body = callee(i);
  const auto shape_of = [&](Id id) { return body[id].shape; };
  if (shape_of(body.root) == &result &&
      std::ranges::equal(body.parameters, parameters, {}, shape_of)) {
    return;
  }
  wrong_callee(*this, i,
               parenthesized(parameters.size(), [&](size_t p) { return brief(*parameters[p]); }),
               brief(result));
}

void Check::scalar_callee_is(int i, const ElementTypes& parameters,
                             const ElementTypes& results) const {
  const Computation& body = callee(i);
  const auto is_scalar = [&](Id id, ElementType element) { return is(*body[id].shape, element); };
  const Shape* returned = body[body.root].shape;
  if (is_flat && returned->members.size() == 1) returned = returned->members[0];
  if (is_results(*returned, results) &&
      std::ranges::equal(body.parameters, parameters, is_scalar)) {
    return;
  }
  wrong_callee(*this, i, spell_each(parameters), spell_results(results));
}

void Check::reducer_is(int i, const ElementTypes& elements) const {
  ElementTypes both = elements;
  both.insert(both.end(), elements.begin(), elements.end());
  scalar_callee_is(i, both, elements);
}

bool contains(IntSpan list, int64_t item) { return std::ranges::find(list, item) != list.end(); }

Ints sizes_without(IntSpan dims, IntSpan dropped, IntSpan also_dropped) {
  Ints sizes;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    if (!contains(dropped, d) && !contains(also_dropped, d)) sizes.push_back(dims[d]);
  }
  return sizes;
}

int64_t padded_size(const Check& check, int64_t size, int64_t low, int64_t high, int64_t interior) {
  const int64_t gaps = std::max<int64_t>(size - 1, 0);
  check.require(interior == 0 || gaps <= kMaxSize / interior, "a dilated dimension is too large");
  return low + size + gaps * interior + high;
}

ElementTypes combined_types(const Check& check, int count) {
  ElementTypes elements = check.parallel_arrays(0, count);
  const Computation& body = check.callee(0);
  for (size_t i = 0; i < std::min(elements.size(), body.parameters.size()); ++i) {
    const ElementType taken = body[body.parameters[i]].shape->element;
    if (is_float(elements[i]) && is_float(taken)) elements[i] = taken;
  }
  return elements;
}

void operand_converts_to(const Check& check, int i, ElementType element, IntSpan dims) {
  const ElementType own = check.operand(i).element;
  check.operand_is(i, is_float(own) && is_float(element) ? own : element, dims);
}

ElementTypes reduced_types(const Check& check) {
  const int count = check.operands() / 2;
  check.require(count > 0 && check.operands() % 2 == 0, "each array needs one initial value");
  ElementTypes elements = combined_types(check, count);
  for (int i = 0; i < count; ++i) operand_converts_to(check, count + i, elements[i], {});
  check.reducer_is(0, elements);
  return elements;
}

}  // namespace hlod::hlo
