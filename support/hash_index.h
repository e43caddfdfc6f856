#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace hlod {

/// Finds the items of a list by their hashes. It is one array, and so allocates nothing per item.
class HashIndex {
 public:
  void reserve(size_t items) {
    constexpr size_t kFewestSlots = 32;
    if (2 * items <= slots_.size()) return;
    const size_t size = std::max(kFewestSlots, std::bit_ceil(2 * items));
    for (const Slot& old : std::exchange(slots_, std::vector<Slot>(size))) {
      if (old.position != kFree) probe(old.hash, [](int32_t) { return false; }) = old;
    }
  }

  /// The position of the item that `is_equal` accepts. If there is none, it notes and gives `next`.
  int32_t find_or_add(uint64_t hash, int32_t next, const auto& is_equal) {
    reserve(items_ + 1);
    const auto spread = static_cast<uint32_t>((hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> 32);
    Slot& slot = probe(spread, is_equal);
    if (slot.position == kFree) {
      slot = {spread, next};
      ++items_;
    }
    return slot.position;
  }

 private:
  static constexpr int32_t kFree = -1;

  struct Slot {
    uint32_t hash = 0;
    int32_t position = kFree;
  };

  Slot& probe(uint32_t hash, const auto& is_equal) {
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.position == kFree || (slot.hash == hash && is_equal(slot.position))) return slot;
    }
  }

  std::vector<Slot> slots_;
  size_t items_ = 0;
};

}  // namespace hlod
