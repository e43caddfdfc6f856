#include "client/hloc/arrays/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace hlod::hloc {
namespace {

constexpr int64_t kMostShown = 1000;
constexpr int64_t kEdge = 3;
constexpr size_t kLineWidth = 100;

template <class T>
T load(const std::byte* at, size_t bytes = sizeof(T)) {
  T value{};
  std::memcpy(&value, at, bytes);
  return value;
}

/// Finds the shortest decimal that rounds to these bits, and returns the double nearest to it.
double shortest_decimal(ElementType type, uint16_t bits) {
  const double exact = decode_small_float(type, bits);
  // Large whole numbers read better whole: 448, not 450.
  if (!std::isfinite(exact) || (exact == std::trunc(exact) && std::abs(exact) < 1e5)) return exact;
  for (int digits = 1;; ++digits) {
    const double rounded = std::strtod(fmt::format("{:.{}g}", exact, digits).c_str(), nullptr);
    if (encode_small_float(type, rounded) == (bits & value_mask(type))) return rounded;
  }
}

std::string real_text(ElementType type, const std::byte* at) {
  std::string text =
      type == ElementType::f64 ? fmt::to_string(load<double>(at))
      : type == ElementType::f32
          ? fmt::to_string(load<float>(at))
          : fmt::to_string(shortest_decimal(type, load<uint16_t>(at, byte_size(type))));
  if (text == "-nan") return "nan";
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string element_text(ElementType type, const std::byte* at) {
  if (is_float(type)) return real_text(type, at);
  if (is_complex(type)) {
    const ElementType part = component_type(type);
    const std::string imaginary = real_text(part, at + byte_size(part));
    return real_text(part, at) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
  }
  const int unused_bits = 64 - info(type).bits;
  const uint64_t high = load<uint64_t>(at, byte_size(type)) << unused_bits;
  if (is_signed(type)) return fmt::to_string(static_cast<int64_t>(high) >> unused_bits);
  if (is_unsigned(type)) return fmt::to_string(high >> unused_bits);
  return high ? "true" : "false";
}

std::string element_json(ElementType type, const std::byte* at) {
  if (is_complex(type)) {
    const ElementType part = component_type(type);
    return fmt::format("[{}, {}]", element_json(part, at),
                       element_json(part, at + byte_size(part)));
  }
  std::string text = element_text(type, at);
  if (text == "nan") return R"("NaN")";
  if (text == "inf") return R"("Infinity")";
  if (text == "-inf") return R"("-Infinity")";
  return text;
}

/// Moves `at` past what it appends.
void append_json(ElementType type, IntSpan dims, const std::byte*& at, std::string& out) {
  if (dims.empty()) {
    out += element_json(type, at);
    at += byte_size(type);
    return;
  }
  out += '[';
  for (int64_t i = 0; i < dims[0]; ++i) {
    if (i > 0) out += ", ";
    append_json(type, dims.subspan(1), at, out);
  }
  out += ']';
}

class TextLayout {
 public:
  TextLayout(const ArrayType& type, const std::byte* elements)
      : type_(type), elements_(elements), strides_(row_major_strides(type.dims)) {}

  /// Pads each element to the widest that this or an earlier call has met.
  std::string lay_out() {
    text_.clear();
    shown_ = line_start_ = 0;
    append(0, 0);
    return text_;
  }

 private:
  void append(int axis, int64_t offset) {
    if (axis == type_.rank()) return append_element(offset);
    const int64_t size = type_.dims[axis];
    const bool edges_only = type_.elements() > kMostShown && size > 2 * kEdge;
    text_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) separate(axis);
      if (shown_ == kMostShown) {  // With many axes, even the edges are too much.
        text_ += "...";
        break;
      }
      if (edges_only && i == kEdge) {
        text_ += "...";
        i = size - kEdge - 1;
      } else {
        append(axis + 1, offset + i * strides_[axis]);
      }
    }
    text_ += ']';
  }

  void append_element(int64_t offset) {
    std::string text = element_text(type_.element, elements_ + offset * byte_size(type_.element));
    if (const size_t point = text.find('.'); point != text.npos && is_float(type_.element)) {
      fraction_width_ = std::max(fraction_width_, text.size() - point);
      whole_width_ = std::max(whole_width_, point);
      text.resize(point + fraction_width_, ' ');
    }
    width_ = std::max({width_, text.size(), whole_width_ + fraction_width_});
    text_.append(width_ - text.size(), ' ') += text;
    ++shown_;
  }

  /// A space between elements, a new line between rows, and an empty one between matrices.
  void separate(int axis) {
    const int inner_axes = type_.rank() - 1 - axis;
    if (inner_axes == 0 && text_.size() - line_start_ + 1 + width_ + type_.rank() <= kLineWidth) {
      text_ += ' ';
      return;
    }
    text_ += inner_axes > 1 ? "\n\n" : "\n";
    line_start_ = text_.size();
    text_.append(axis + 1, ' ');
  }

  const ArrayType& type_;
  const std::byte* elements_;
  Ints strides_;
  std::string text_;
  size_t width_ = 0;
  size_t whole_width_ = 0, fraction_width_ = 0;  ///< Floats line up on their points.
  size_t line_start_ = 0;
  int64_t shown_ = 0;
};

}  // namespace

std::string to_text(const ArrayType& type, const std::byte* elements) {
  if (type.elements() == 0) return "[]";
  TextLayout layout(type, elements);
  layout.lay_out();  // The first pass only finds the width of a column.
  return layout.lay_out();
}

std::string to_json(const ArrayType& type, const std::byte* elements) {
  if (type.elements() == 0) return "[]";
  std::string out;
  append_json(type.element, type.dims, elements, out);
  return out;
}

}  // namespace hlod::hloc
