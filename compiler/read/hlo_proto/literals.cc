#include "compiler/read/hlo_proto/literals.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "compiler/read/element_bits.h"
#include "compiler/read/hlo_proto/outlines.h"
#include "compiler/read/hlo_proto/wire.h"
#include "proto/hlo.pb.h"

namespace hlod::hlo {
namespace {

using google::protobuf::FieldDescriptor;
using Pieces = std::span<const std::string_view>;

const FieldDescriptor& describe_elements(ElementType element) {
  return *hlo_proto::Literal::descriptor()->FindFieldByName(std::string(info(element).name) + "s");
}

void for_each_field_of(Pieces pieces, const auto& visit) {
  for (const std::string_view piece : pieces) {
    if (!wire::for_each_field(piece, visit)) refuse_damaged();
  }
}

/// Takes an array's bytes in the order of its layout, and stores them in row-major order.
class RowMajorArray {
 public:
  /// The input may claim any shape, so this allocates no more than `most_bytes`, which is as much
  /// as the input can supply.
  RowMajorArray(const Shape& shape, Ints minor_to_major, int64_t most_bytes)
      : shape_(shape), bytes_(std::min(shape.bytes(), most_bytes), '\0') {
    if (minor_to_major.empty()) return;
    Ints all(shape.rank());
    std::iota(all.begin(), all.end(), 0);
    if (!std::ranges::is_permutation(all, minor_to_major)) {
      refuse("the value's layout is malformed");
    }
    if (is_row_major(shape.dims, minor_to_major) || most_bytes < shape.bytes()) return;
    minor_to_major_ = std::move(minor_to_major);
    strides_ = row_major_strides(shape.dims);
  }

  void add(std::string_view more) {
    const size_t start = std::exchange(added_, added_ + more.size());
    if (added_ > bytes_.size()) return;
    if (minor_to_major_.empty()) {
      more.copy(bytes_.data() + start, more.size());
      return;
    }
    const size_t size = byte_size(shape_.element);
    for (size_t from = start; from < added_;) {
      const size_t within = from % size;
      from +=
          more.copy(&bytes_[place_of(from / size) * size + within], size - within, from - start);
    }
  }

  std::string finish() && {
    if (added_ != shape_.bytes()) {
      refuse("the constant holds {} bytes, but {} needs {}", added_, to_string(shape_),
             shape_.bytes());
    }
    clear_unused_bits(shape_.element, bytes_);
    return std::move(bytes_);
  }

 private:
  size_t place_of(size_t element) const {
    size_t place = 0;
    for (const int64_t d : minor_to_major_) {
      place += element % shape_.dims[d] * strides_[d];
      element /= shape_.dims[d];
    }
    return place;
  }

  const Shape& shape_;
  std::string bytes_;
  size_t added_ = 0;
  Ints minor_to_major_, strides_;  // These are empty if the layout is row-major.
};

/// If a `bytes` field occurs several times, protobuf keeps the last.
void add_bytes(Pieces pieces, int number, RowMajorArray& array) {
  std::string_view last;
  for_each_field_of(pieces, [&](const wire::Field& field) {
    if (field.tag == wire::bytes_tag(number)) last = field.bytes;
  });
  array.add(last);
}

/// A repeated field may be packed, or have a tag for each item, or both.
void add_floats(Pieces pieces, int number, size_t width, RowMajorArray& array) {
  using Format = wire::WireFormatLite;
  const uint32_t item_tag =
      Format::MakeTag(number, width == 4 ? Format::WIRETYPE_FIXED32 : Format::WIRETYPE_FIXED64);
  for_each_field_of(pieces, [&](const wire::Field& field) {
    if (field.tag == item_tag) array.add(field.whole.substr(field.whole.size() - width));
    if (field.tag != wire::bytes_tag(number)) return;
    if (field.bytes.size() % width != 0) refuse_damaged();
    array.add(field.bytes);
  });
}

void add_varints(Pieces pieces, int number, ElementType element, RowMajorArray& array) {
  const size_t width = byte_size(element);
  const auto add = [&](uint64_t value) {
    if (element == ElementType::pred) value = value != 0;
    array.add({reinterpret_cast<const char*>(&value), width});
  };
  for_each_field_of(pieces, [&](const wire::Field& field) {
    if (field.tag == wire::number_tag(number)) add(field.number);
    if (field.tag != wire::bytes_tag(number)) return;
    wire::CodedInputStream stream = wire::stream_of(field.bytes);
    for (uint64_t value = 0; stream.CurrentPosition() < std::ssize(field.bytes); add(value)) {
      if (!stream.ReadVarint64(&value)) refuse_damaged();
    }
  });
}

std::string read_array(Pieces pieces, const Shape& shape, const hlo_proto::Layout& layout) {
  const FieldDescriptor& field = describe_elements(shape.element);
  const bool has_varints =
      elements_field(shape.element).packing != Packing::raw || shape.element == ElementType::pred;
  int64_t most_bytes = 0;
  for (const std::string_view piece : pieces) most_bytes += std::ssize(piece);
  if (has_varints) most_bytes *= byte_size(shape.element);

  RowMajorArray array(shape, {layout.minor_to_major().begin(), layout.minor_to_major().end()},
                      most_bytes);
  if (has_varints) {
    if (shape.element != ElementType::pred) {
      add_bytes(pieces, hlo_proto::Literal::kU8SFieldNumber, array);
    }
    add_varints(pieces, field.number(), shape.element, array);
  } else if (field.type() == FieldDescriptor::TYPE_BYTES) {
    add_bytes(pieces, field.number(), array);
  } else {
    add_floats(pieces, field.number(), field.type() == FieldDescriptor::TYPE_FLOAT ? 4 : 8, array);
  }
  return std::move(array).finish();
}

}  // namespace

void read_literal(Pieces pieces, const Shape& shape, std::vector<std::string>& values) {
  std::string serialized_shape;
  std::vector<std::string_view> members;
  for_each_field_of(pieces, [&](const wire::Field& field) {
    switch (field.tag) {
      case wire::bytes_tag(hlo_proto::Literal::kShapeFieldNumber):
        serialized_shape += field.bytes;
        break;
      case wire::bytes_tag(hlo_proto::Literal::kMembersFieldNumber):
        members.push_back(field.bytes);
        break;
      default: break;
    }
  });
  hlo_proto::Shape own;
  if (!own.ParseFromString(serialized_shape)) refuse_damaged();
  if (members.size() != shape.members.size() ||
      (shape.is_array() && (own.element_type() != static_cast<int>(shape.element) ||
                            !std::ranges::equal(own.dims(), shape.dims)))) {
    refuse("the constant's value is missing, or is not a {}", to_string(shape));
  }
  for (size_t i = 0; i < members.size(); ++i) {
    read_literal({&members[i], 1}, *shape.members[i], values);
  }
  if (shape.is_array()) values.push_back(read_array(pieces, shape, own.layout()));
}

ElementsField elements_field(ElementType element) {
  const FieldDescriptor& field = describe_elements(element);
  switch (field.type()) {
    case FieldDescriptor::TYPE_INT32: return {field.number(), Packing::varint_s32};
    case FieldDescriptor::TYPE_UINT32: return {field.number(), Packing::varint_u32};
    case FieldDescriptor::TYPE_INT64:
    case FieldDescriptor::TYPE_UINT64: return {field.number(), Packing::varint_64};
    default: return {field.number(), Packing::raw};  // A pred's byte, 0 or 1, is also its varint.
  }
}

}  // namespace hlod::hlo
