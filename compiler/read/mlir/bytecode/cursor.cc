#include "compiler/read/mlir/bytecode/cursor.h"

namespace hlod::mlir::bytecode {

Cursor Cursor::section(uint8_t& id) {
  constexpr uint8_t kIsAligned = 0x80;
  const uint8_t header = byte();
  const uint64_t size = varint();
  if (header & kIsAligned) align(varint());
  id = header & ~kIsAligned;
  return part(size);
}

void Cursor::align(uint64_t alignment) {
  if (!std::has_single_bit(alignment)) damaged("an alignment of {} is no power of 2", alignment);
  bytes(-uint64_t{offset_} & (alignment - 1));
}

void Cursor::expect_end(std::string_view what) const {
  if (!at_end()) damaged("{} bytes are left over at the end of {}", rest_.size(), what);
}

void Cursor::cut_short(uint64_t needed) const {
  refuse(
      fmt::format("the bytecode is cut short or damaged: it needs {} more bytes here, and has {}",
                  needed, rest_.size()));
}

void Cursor::out_of_range(std::string_view what, uint64_t index, size_t size) const {
  damaged("it refers to {} {}, but there are only {}", what, index, size);
}

}  // namespace hlod::mlir::bytecode
