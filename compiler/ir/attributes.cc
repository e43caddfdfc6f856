#include "compiler/ir/attributes.h"

#include <algorithm>

namespace hlod::hlo {

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [attr, values] : entries) set(attr, values);
}

const Ints& Attributes::list(Attr attr) const {
  static const Ints none;
  const auto entry = std::ranges::find(entries_, attr, &Entry::first);
  return entry == entries_.end() ? none : entry->second;
}

int64_t Attributes::number(Attr attr) const {
  const Ints& values = list(attr);
  return values.empty() ? 0 : values.front();
}

void Attributes::set(Attr attr, Ints values) {
  const auto entry = std::ranges::lower_bound(entries_, attr, {}, &Entry::first);
  const bool present = entry != entries_.end() && entry->first == attr;
  if (values.empty()) {
    if (present) entries_.erase(entry);
  } else if (present) {
    entry->second = std::move(values);
  } else {
    entries_.emplace(entry, attr, std::move(values));
  }
}

}  // namespace hlod::hlo
