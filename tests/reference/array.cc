#include "tests/reference/array.h"

#include <cstring>

#include "support/error.h"

namespace hlod::reference {

Scalar Array::get(int64_t position) const {
  const TypeInfo& format = info(type.element);
  const auto load = [&](auto word, int64_t i) -> uint64_t {
    std::memcpy(&word, bytes.data() + i * sizeof word, sizeof word);
    return word;
  };
  const auto part = [&](int bits, int64_t i) {
    if (bits <= 8) return load(uint8_t{}, i) % (1 << bits);
    switch (bits) {
      case 16: return load(uint16_t{}, i);
      case 32: return load(uint32_t{}, i);
      default: return load(uint64_t{}, i);
    }
  };
  if (format.kind != TypeKind::complex) return {type.element, part(format.bits, position)};
  return {type.element, part(format.bits / 2, 2 * position),
          part(format.bits / 2, 2 * position + 1)};
}

void Array::set(int64_t position, const Scalar& x) {
  if (x.type != type.element) {
    fail(Fault::internal, "the reference evaluator put {} into {}", info(x.type).name,
         to_string(type));
  }
  const int size = byte_size(x.type);
  const int real_size = is_complex(x.type) ? size / 2 : size;
  char* const to = bytes.data() + position * size;
  std::memcpy(to, &x.bits, real_size);
  if (real_size < size) std::memcpy(to + real_size, &x.imaginary_bits, real_size);
}

Scalar Array::get(IntSpan index) const { return get(position_of(index, type.dims)); }

void Array::set(IntSpan index, const Scalar& x) { set(position_of(index, type.dims), x); }

Array zeros(const ArrayType& type) { return {type, std::string(type.bytes(), '\0')}; }

int64_t position_of(IntSpan index, IntSpan dims) {
  int64_t position = 0;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (index[d] < 0 || index[d] >= dims[d]) {
      fail(Fault::internal, "the reference evaluator indexed out of bounds");
    }
    position = position * dims[d] + index[d];
  }
  return position;
}

void for_each_index(IntSpan dims, const std::function<void(const Ints&)>& visit) {
  Ints index(dims.size());
  for (int64_t left = product(dims); left > 0; --left) {
    visit(index);
    for (size_t d = dims.size(); d-- > 0 && ++index[d] == dims[d];) index[d] = 0;
  }
}

Array tabulate(const ArrayType& type, const std::function<Scalar(const Ints&)>& element) {
  Array result = zeros(type);
  int64_t position = 0;
  for_each_index(type.dims, [&](const Ints& index) { result.set(position++, element(index)); });
  return result;
}

}  // namespace hlod::reference
