// Goes between a value with tuples and the list of its arrays and tokens.
#pragma once

#include <span>
#include <utility>

#include "compiler/passes/builder.h"

namespace hlod::passes {

/// Builds a value that nests as `shape` does, and drops what it uses from `leaves`.
inline Id pack(Builder& b, const Shape& shape, std::span<const Id>& leaves) {
  if (!shape.is_tuple()) return std::exchange(leaves, leaves.subspan(1)).front();
  Ids members;
  for (const Shape* member : shape.members) members.push_back(pack(b, *member, leaves));
  return b.tuple(std::move(members));
}

/// The same for a shape.
inline const Shape* pack(Builder& b, const Shape& shape, std::span<const Shape*>& leaves) {
  if (!shape.is_tuple()) return std::exchange(leaves, leaves.subspan(1)).front();
  std::vector<const Shape*> members;
  for (const Shape* member : shape.members) members.push_back(pack(b, *member, leaves));
  return b.module().shapes.tuple(std::move(members));
}

inline Ids unpack(Builder& b, Id value, Ids earlier = {}) {
  const Shape& shape = b.shape(value);
  if (!shape.is_tuple()) earlier.push_back(value);
  for (int64_t i = 0; i < std::ssize(shape.members); ++i) {
    earlier = unpack(b, b.element(value, i), std::move(earlier));
  }
  return earlier;
}

}  // namespace hlod::passes
