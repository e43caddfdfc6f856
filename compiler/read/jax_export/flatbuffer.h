#pragma once

// A checked view of a FlatBuffers table, with only the kinds of field that a jax.export payload
// needs. A table starts with the distance back to its vtable, which holds its own size, the table's
// size, and the offset of each field. Strings, vectors and tables are reached by forward offsets.

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/error.h"

namespace hlod::mlir {

class FlatTable {
 public:
  /// The root table, which the first four bytes point to.
  explicit FlatTable(std::string_view file) : FlatTable(file, 0) {}

  /// Fields are numbered from 0, in the order of the schema.
  bool has(int field) const { return position(field) != 0; }

  /// An absent number is 0, and an absent vector is empty.
  template <class Number>
  Number number(int field) const {
    return has(field) ? load<Number>(position(field)) : 0;
  }
  size_t size(int vector) const {
    return has(vector) ? load<uint32_t>(follow(position(vector))) : 0;
  }
  std::string_view bytes(int field) const { return has(field) ? string_at(position(field)) : ""; }

  /// These return one element of a vector.
  template <class Number>
  Number number(int vector, size_t index) const {
    return load<Number>(element(vector, index, sizeof(Number)));
  }
  std::string_view string(int vector, size_t index) const {
    return string_at(element(vector, index, sizeof(uint32_t)));
  }
  FlatTable table(int vector, size_t index) const {
    return {file_, element(vector, index, sizeof(uint32_t))};
  }

 private:
  FlatTable(std::string_view file, size_t pointer) : file_(file), table_(follow(pointer)) {}

  std::string_view slice(size_t start, size_t size) const {
    if (start > file_.size() || size > file_.size() - start) {
      refuse(
          "the jax.export payload is cut short or damaged: it has {} bytes, and needs {} at "
          "byte {}",
          file_.size(), size, static_cast<int64_t>(start));
    }
    return file_.substr(start, size);
  }

  template <class Number>
  Number load(size_t at) const {
    Number value;
    std::memcpy(&value, slice(at, sizeof value).data(), sizeof value);
    return value;
  }

  size_t follow(size_t pointer) const { return pointer + load<uint32_t>(pointer); }

  /// Returns 0 for a field that is absent.
  size_t position(int field) const {
    const size_t vtable = table_ - load<int32_t>(table_);
    const size_t entry = sizeof(uint16_t) * (2 + field);
    const uint16_t offset = entry < load<uint16_t>(vtable) ? load<uint16_t>(vtable + entry) : 0;
    return offset == 0 ? 0 : table_ + offset;
  }

  std::string_view string_at(size_t pointer) const {
    const size_t start = follow(pointer);
    return slice(start + sizeof(uint32_t), load<uint32_t>(start));
  }

  size_t element(int vector, size_t index, size_t element_size) const {
    if (index >= size(vector)) {
      refuse("the jax.export payload is damaged: the table at byte {} has no item {} in field {}",
             table_, index, vector);
    }
    return follow(position(vector)) + sizeof(uint32_t) + index * element_size;
  }

  std::string_view file_;
  size_t table_;
};

}  // namespace hlod::mlir
