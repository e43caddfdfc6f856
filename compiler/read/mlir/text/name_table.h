#pragma once

// A hash table for the names in a text, of which a large module has about a million.

#include <functional>
#include <string_view>
#include <vector>

#include "support/hash_index.h"

namespace hlod::mlir::text {

template <class T>
class NameTable {
 public:
  struct Entry {
    std::string_view name;
    T value{};
  };

  /// Finds the entry for `name`, and adds an empty one if there is none. An index stays valid as
  /// the table grows, but a reference does not.
  int32_t index_of(std::string_view name) {
    const auto next = static_cast<int32_t>(entries_.size());
    const int32_t index = index_.find_or_add(std::hash<std::string_view>()(name), next,
                                             [&](int32_t i) { return entries_[i].name == name; });
    if (index == next) entries_.push_back({name});
    return index;
  }
  T& at(int32_t index) { return entries_[index].value; }
  T& operator[](std::string_view name) { return at(index_of(name)); }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  HashIndex index_;
  std::vector<Entry> entries_;
};

}  // namespace hlod::mlir::text
