#pragma once

// Reads the primitives of MLIR's bytecode from one part of a file, and never past that part's end.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "compiler/read/mlir/operation.h"
#include "support/error.h"

namespace hlod::mlir::bytecode {

/// A number that shares its varint with one flag, which is the lowest bit.
struct Flagged {
  uint64_t value;
  bool flag;
};

class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::string_view file) : rest_(file) {}

  bool at_end() const { return rest_.empty(); }
  /// The bytes that have not been read.
  std::string_view rest() const { return rest_; }
  Place place() const { return {.offset = offset_}; }

  /// Refuses the module for a reason other than damage.
  [[noreturn]] void refuse(std::string_view cause) const {
    hlod::refuse("{}: {}", to_string(place()), cause);
  }
  template <class... Args>
  [[noreturn]] void damaged(fmt::format_string<Args...> cause, Args&&... args) const {
    refuse("the bytecode is damaged: " + fmt::format(cause, std::forward<Args>(args)...));
  }

  std::string_view bytes(uint64_t size) {
    if (size > rest_.size()) cut_short(size);
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    offset_ += size;
    return taken;
  }

  /// Skips `size` bytes, and returns a cursor for them alone.
  Cursor part(uint64_t size) {
    Cursor inner = *this;
    inner.rest_ = bytes(size);
    return inner;
  }

  uint8_t byte() { return bytes(1).front(); }

  /// The trailing zero bits of a varint's first byte count the bytes that follow it.
  uint64_t varint() {
    const uint8_t first = byte();
    if (first & 1) return first >> 1;
    const int more = std::countr_zero(first);
    uint64_t high = 0;
    std::memcpy(&high, bytes(more).data(), more);
    return first == 0 ? high : (high << 8 | first) >> (more + 1);
  }

  Flagged flagged() {
    const uint64_t both = varint();
    return {both >> 1, (both & 1) != 0};
  }

  /// The lowest bit is the sign, as in protobuf's zigzag encoding.
  int64_t signed_varint() {
    const auto [magnitude, is_negative] = flagged();
    return static_cast<int64_t>(is_negative ? ~magnitude : magnitude);
  }

  /// The length of a list. Each item takes a byte at least, so the result is safe to allocate.
  size_t count() {
    const uint64_t items = varint();
    if (items > rest_.size()) cut_short(items);
    return items;
  }

  /// The entry at `index` of one of the file's tables. `what` names such an entry.
  auto& look_up(auto& table, uint64_t index, std::string_view what) const {
    if (index >= table.size()) out_of_range(what, index, table.size());
    return table[index];
  }

  /// Reads a section's header, skips its data, and returns a cursor for that data.
  Cursor section(uint8_t& id);
  /// Skips the padding up to a multiple of `alignment` from the start of the file.
  void align(uint64_t alignment);
  void expect_end(std::string_view what) const;

 private:
  [[noreturn]] void cut_short(uint64_t needed) const;
  [[noreturn]] void out_of_range(std::string_view what, uint64_t index, size_t size) const;

  std::string_view rest_;
  uint32_t offset_ = 0;
};

}  // namespace hlod::mlir::bytecode
