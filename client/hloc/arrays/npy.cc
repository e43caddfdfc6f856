#include "client/hloc/arrays/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "support/error.h"
#include "support/numbers.h"

namespace hlod::hloc {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kLongestHeader = 1 << 20;

/// Returns NumPy's name for the type, or that of raw bytes if NumPy lacks it.
std::string dtype_of(ElementType type) {
  const bool in_numpy = info(type).arithmetic == type || type == ElementType::f16;
  const char kind = !in_numpy           ? 'V'
                    : is_complex(type)  ? 'c'
                    : is_float(type)    ? 'f'
                    : is_signed(type)   ? 'i'
                    : is_unsigned(type) ? 'u'
                                        : 'b';
  return fmt::format("{}{}", kind, byte_size(type));
}

/// The one element type that a dtype stands for, if there is just one.
std::optional<ElementType> type_of(std::string_view dtype) {
  if (dtype == "f1") return ElementType::f8e5m2;  // ml_dtypes saves its other types as raw bytes.
  for (const TypeInfo& row : all_types()) {
    if (!dtype.starts_with('V') && row.bits > 0 && dtype_of(row.type) == dtype) return row.type;
  }
  return std::nullopt;
}

/// Reads the Python literal in a header: {'descr': '<f4', 'fortran_order': False, 'shape': (2,), }
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view text) : rest_(text) {}

  NpyHeader read() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Ints> shape;
    expect("{");
    items("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (take("[")) refuse("it is a structured array; pass each field as an array of its own");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        expect("(");
        shape.emplace();
        items(")", [&] { shape->push_back(size()); });
      } else {
        damaged();
      }
    });
    if (!descr || !fortran_order || !shape || descr->empty()) damaged();

    const bool big_endian = descr->starts_with('>');
    if (descr->find_first_of("<>|=") == 0) descr->remove_prefix(1);
    if (descr->starts_with('O')) {
      refuse(
          "it holds pickled Python objects, not numbers; "
          "pass arrays one by one, as in numpy.savez(file, *arrays)");
    }
    return {std::string(*descr), big_endian, *fortran_order, *shape};
  }

 private:
  [[noreturn]] static void damaged() { refuse("its .npy header is damaged"); }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) damaged();
  }

  void items(std::string_view closer, const std::function<void()>& item) {
    while (!take(closer)) {
      item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    if (std::ranges::any_of(text, [](char c) { return c < ' ' || c > '~'; })) damaged();
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  int64_t size() {
    skip_space();
    const int64_t value = consume_number<int64_t>(rest_).value_or(-1);
    if (value < 0) damaged();
    take("L");  // Python 2 put this after long integers.
    return value;
  }

  std::string_view rest_;
};

void column_major_to_row_major(const std::byte* from, const ArrayType& type, std::byte* to) {
  const int size = byte_size(type.element);
  const Ints strides = row_major_strides(type.dims);
  Ints index(type.rank());
  int64_t offset = 0;
  for (const std::byte* end = from + type.bytes(); from != end; from += size) {
    std::memcpy(to + offset * size, from, size);
    for (int d = 0; d < type.rank(); ++d) {
      offset += strides[d];
      if (++index[d] < type.dims[d]) break;
      offset -= strides[d] * std::exchange(index[d], 0);
    }
  }
}

}  // namespace

bool NpyHeader::holds(const ArrayType& type) const {
  return shape == type.dims && (dtype == dtype_of(type.element) || type_of(dtype) == type.element);
}

std::string NpyHeader::describe() const {
  if (const auto element = type_of(dtype)) return to_string({*element, shape});
  return fmt::format("|{}[{}]", dtype, fmt::join(shape, ","));
}

bool looks_like_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

NpyHeader read_npy_header(const ReadExactly& read) {
  std::string start(kMagic.size() + 2, '\0');
  read(start.data(), start.size());
  if (!looks_like_npy(start)) refuse("it is not a .npy array");
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3) refuse("its .npy version is {}, and 1 to 3 are known", version);

  uint32_t length = 0;
  read(&length, version == 1 ? 2 : 4);
  if (length > kLongestHeader) {
    refuse("its .npy header takes {} bytes, and the limit is {}", length, kLongestHeader);
  }
  std::string text(length, '\0');
  read(text.data(), length);
  return HeaderReader(text).read();
}

void read_npy_elements(const ReadExactly& read, const NpyHeader& header, const ArrayType& type,
                       std::byte* elements) {
  const int64_t bytes = type.bytes();
  if (header.fortran_order) {
    std::vector<std::byte> columns(bytes);
    read(columns.data(), bytes);
    column_major_to_row_major(columns.data(), type, elements);
  } else {
    read(elements, bytes);
  }
  if (header.big_endian) {
    const int part = byte_size(component_type(type.element));
    for (int64_t at = 0; at < bytes; at += part) std::reverse(elements + at, elements + at + part);
  }
}

std::string write_npy_header(const ArrayType& type) {
  const std::string dtype = dtype_of(type.element);
  const bool has_byte_order = byte_size(type.element) > 1 && !dtype.starts_with('V');
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 has_byte_order ? '<' : '|', dtype, fmt::join(type.dims, ", "),
                                 type.rank() == 1 ? "," : "");
  // The format pads with spaces and a newline, so that the elements start at a multiple of 64.
  const size_t before_text = kMagic.size() + 4;
  text.append(63 - (before_text + text.size()) % 64, ' ') += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4) + text;
}

}  // namespace hlod::hloc
