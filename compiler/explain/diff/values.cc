#include "compiler/explain/diff/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/read/hlo_text/literal_syntax.h"
#include "support/numbers.h"

namespace hlod::why {
namespace {

/// Returns "" if the bytes are not available.
std::string_view bytes_of(const Node& constant, const LargeConstants& large) {
  std::string_view bytes = constant.detail.text;
  if (constant.shape.bytes() > kLargestKeptConstant) bytes = large ? large(bytes) : "";
  return std::ssize(bytes) == constant.shape.bytes() ? bytes : "";
}

Ints index_of(int64_t position, const Ints& dims) {
  Ints index(dims.size());
  for (size_t d = dims.size(); d-- > 0; position /= dims[d]) index[d] = position % dims[d];
  return index;
}

/// Splits ", key=value, key=value". A comma within braces is part of a value.
std::map<std::string_view, std::string_view> split(std::string_view text) {
  std::map<std::string_view, std::string_view> attributes;
  if (text.starts_with(", ")) text.remove_prefix(2);
  while (!text.empty()) {
    size_t end = 0;
    for (int depth = 0; end < text.size() && (depth > 0 || !text.substr(end).starts_with(", "));
         ++end) {
      depth += (text[end] == '{') - (text[end] == '}');
    }
    const std::string_view item = text.substr(0, end);
    const size_t value = item.find('=') + 1;
    attributes.emplace(item.substr(0, value == 0 ? 0 : value - 1), item.substr(value));
    text.remove_prefix(std::min(end + 2, text.size()));
  }
  return attributes;
}

/// Spells a value as people would, leaving out a slice's stride of 1.
std::string spell(std::string_view value) {
  std::string text = hlo::printable(value);
  for (size_t at = 0; (at = text.find(":1]", at)) != text.npos; ++at) text.erase(at, 2);
  return text;
}

}  // namespace

std::optional<double> scalar_value(const Node& constant) {
  const std::string_view bytes = bytes_of(constant, {});
  if (bytes.empty() || constant.shape.elements() != 1) return std::nullopt;
  return parse_number<double>(hlo::print_element(constant.shape.element, bytes.data()));
}

double rounding(ElementType element) {
  if (!is_float(element)) return 0;
  // A 64-bit constant has often passed through an f32.
  return std::ldexp(1.0, -std::min(info(element).mantissa_bits, 22));
}

ValueChange describe_change(const Node& was, const Node& now, const LargeConstants& earlier,
                            const LargeConstants& later) {
  const Shape& shape = now.shape;
  const std::string_view before = bytes_of(was, earlier), after = bytes_of(now, later);
  if (before.empty() || after.empty() || before == after) {
    return {fmt::format("has other values in its {}", to_string(shape))};
  }
  const size_t size = byte_size(shape.element);
  const size_t first = (std::ranges::mismatch(before, after).in1 - before.begin()) / size;
  ValueChange change{.was = hlo::print_element(shape.element, &before[first * size]),
                     .now = hlo::print_element(shape.element, &after[first * size])};
  change.text = fmt::format("was {}, now {}", change.was, change.now);
  if (shape.elements() == 1) return change;

  int64_t count = 0;
  for (size_t at = first * size; at < before.size(); at += size) {
    count += before.substr(at, size) != after.substr(at, size);
  }
  change.text =
      fmt::format("differs in {} of its {} elements: [{}] {}", count, shape.elements(),
                  fmt::join(index_of(static_cast<int64_t>(first), shape.dims), ","), change.text);
  return change;
}

AttributeChange first_change(std::string_view was, std::string_view now) {
  auto before = split(was), after = split(now);
  for (const auto& [key, value] : before) after.try_emplace(key, "unset");
  for (const auto& [key, value] : after) {
    const std::string_view old = before.try_emplace(key, "unset").first->second;
    if (old != value) return {hlo::printable(key), spell(old), spell(value)};
  }
  return {"", hlo::printable(was), hlo::printable(now)};
}

}  // namespace hlod::why
