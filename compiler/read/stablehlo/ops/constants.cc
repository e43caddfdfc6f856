#include "compiler/read/stablehlo/ops/constants.h"

#include <algorithm>
#include <cstring>

#include "compiler/ir/bounds.h"
#include "compiler/read/stablehlo/importer.h"

namespace hlod::stablehlo {
namespace {

/// Evaluates instructions that have yet to be verified, so it checks each size that it relies on.
class Evaluator {
 public:
  explicit Evaluator(const Emitter& emitter) : emitter_(emitter) {}

  std::optional<Ints> evaluate(Id id) {
    const hlo::Instruction& in = emitter_.instruction(id);
    const ElementType element = in.shape->element;
    if (--budget_ < 0 || !(is_integer(element) || element == ElementType::pred) ||
        in.shape->elements() > 2 * hlo::kMaxRank) {
      return std::nullopt;
    }
    std::optional<Ints> values = compute(in);
    if (!values || std::ssize(*values) != in.shape->elements()) return std::nullopt;
    for (int64_t& value : *values) {
      value = wrap(value, element);
      if (value < -hlo::kMaxSize || value > hlo::kMaxSize) return std::nullopt;
    }
    return values;
  }

 private:
  static int64_t wrap(int64_t value, ElementType element) {
    if (element == ElementType::pred) return value != 0;
    const int unused = 64 - info(element).bits;
    if (is_signed(element)) return value << unused >> unused;
    // The largest values of a u64 stay positive, and so out of range.
    return static_cast<int64_t>(
        std::min<uint64_t>(static_cast<uint64_t>(value) << unused >> unused, INT64_MAX));
  }

  static std::optional<int64_t> combine(const hlo::Instruction& in, int64_t x, int64_t y) {
    switch (in.op) {
      case Op::add: return x + y;
      case Op::subtract: return x - y;
      case Op::multiply: return static_cast<uint64_t>(x) * static_cast<uint64_t>(y);
      case Op::divide: return y == 0 ? std::nullopt : std::optional(x / y);
      case Op::remainder: return y == 0 ? std::nullopt : std::optional(x % y);
      case Op::maximum: return std::max(x, y);
      case Op::minimum: return std::min(x, y);
      case Op::bit_and: return x & y;
      case Op::bit_or: return x | y;
      case Op::compare: {
        const bool verdicts[] = {x == y, x != y, x<y, x <= y, x> y, x >= y};
        return verdicts[in.attributes.number(Attr::direction)];
      }
      default: return std::nullopt;
    }
  }

  Ints literal(const hlo::Instruction& constant) const {
    const std::string_view bytes = emitter_.builder().module().literal(constant);
    const size_t size = byte_size(constant.shape->element);
    Ints values(bytes.size() / size);
    for (size_t i = 0; i < values.size(); ++i) std::memcpy(&values[i], &bytes[i * size], size);
    return values;
  }

  std::optional<Ints> compute(const hlo::Instruction& in) {
    if (in.op == Op::constant) return literal(in);
    if (in.operands.empty()) return std::nullopt;
    if (in.op == Op::get_dimension_size) {
      const Ints& dims = emitter_.shape(in.operands[0]).dims;
      const int64_t d = in.attributes.number(Attr::dimensions);
      return d >= 0 && d < std::ssize(dims) ? Ints{dims[d]} : Ints{};
    }
    std::vector<Ints> operands;
    for (const Id operand : in.operands) {
      std::optional<Ints> values = evaluate(operand);
      if (!values) return std::nullopt;
      operands.push_back(std::move(*values));
    }
    Ints values = operands[0];
    const int64_t count = in.shape->elements();
    if (in.op == Op::reshape || in.op == Op::convert) return values;
    if (in.op == Op::broadcast) return values.size() == 1 ? Ints(count, values[0]) : values;
    if (in.op == Op::slice && in.shape->rank() == 1) {
      const int64_t start = in.attributes.number(Attr::slice_starts);
      if (in.attributes.number(Attr::slice_strides) != 1 || start < 0 ||
          start + count > std::ssize(values)) {
        return std::nullopt;
      }
      return Ints(values.begin() + start, values.begin() + start + count);
    }
    if (in.op == Op::concatenate && in.attributes.number(Attr::dimensions) == 0) {
      for (const Ints& more : std::span(operands).subspan(1)) {
        values.insert(values.end(), more.begin(), more.end());
      }
      return values;
    }
    const auto is_whole = [&](const Ints& operand) { return std::ssize(operand) == count; };
    if (operands.size() < 2 || !std::ranges::all_of(operands, is_whole)) return std::nullopt;
    for (int64_t i = 0; i < count; ++i) {
      const std::optional<int64_t> value = in.op == Op::select && operands.size() == 3
                                               ? operands[values[i] != 0 ? 1 : 2][i]
                                               : combine(in, values[i], operands[1][i]);
      if (!value) return std::nullopt;
      values[i] = *value;
    }
    return values;
  }

  const Emitter& emitter_;
  int budget_ = 512;  ///< It bounds both the time and the depth of the stack.
};

}  // namespace

Ids import_constant(OpImport& in) {
  in.expect_operands(0);
  if (const mlir::Attribute& value = in.attribute("value");
      value.kind == mlir::Attribute::Kind::opaque) {
    if (value.type && !element_type(value.type->name)) {  // Its type is what hlod lacks.
      return {in.add(Op::parameter, in.importer().shape(*value.type, in.origin()), {})};
    }
    return in.unsupported("a constant whose elements are " + hlo::in_quotes(value.text));
  }
  const mlir::Attribute& value = in.attribute("value", mlir::Attribute::Kind::dense);
  const Shape* shape = in.importer().shape(*value.type, in.origin());
  if (!shape->is_array()) refuse("its value must be a tensor");

  const std::string_view elements = shape->elements() == 0 ? "" : value.text;
  const bool is_whole = std::ssize(elements) == shape->bytes();
  if (!is_whole && std::ssize(elements) != byte_size(shape->element)) {
    refuse("its value has {} bytes, but {} takes {}", elements.size(), to_string(*shape),
           shape->bytes());
  }
  const Id constant = in.add(Op::constant, is_whole ? shape : in.array(shape->element, {}), {},
                             {{Attr::literal, {in.importer().literal(elements, shape->element)}}});
  return {is_whole ? constant : in.broadcast(constant, shape->dims)};
}

std::optional<Ints> evaluate(const Emitter& emitter, Id id) {
  return Evaluator(emitter).evaluate(id);
}

}  // namespace hlod::stablehlo
