#include "compiler/read/mlir/bytecode/locations.h"

namespace hlod::mlir::bytecode {
namespace {

/// The builtin dialect's codes for locations. Any other code gives an unknown location.
enum LocationCode : uint64_t {
  kCallSite = 10,
  kFileLineColumn = 11,
  kFused = 12,
  kFusedWithMetadata = 13,
  kNamed = 14,
  kFileRange = 22,
};

}  // namespace

const Location* Locations::read(Cursor& in) {
  const Location* location = refer(in);
  while (!pending_.empty()) {
    const size_t index = pending_.back();
    pending_.pop_back();
    *known_[index] = decode(file_.attributes[index]);
  }
  return location;
}

const Location* Locations::refer(Cursor& in) {
  const uint64_t index = in.varint();
  Location*& location = in.look_up(known_, index, "attribute");
  if (!location) {
    location = context_.make(Location{});
    pending_.push_back(index);
  }
  return location;
}

std::span<const Location* const> Locations::children(Cursor& in, size_t count) {
  const std::span found = context_.allocate<const Location*>(count);
  for (const Location*& child : found) child = refer(in);
  return found;
}

Location Locations::decode(const Entry& entry) {
  using enum Location::Kind;
  if (entry.is_text || file_.dialects[entry.dialect].dialect != Dialect::builtin) return {};
  Cursor in = entry.bytes;
  switch (const uint64_t code = in.varint()) {
    case kCallSite: return {.kind = call_site, .children = children(in, 2)};
    case kFused:
    case kFusedWithMetadata: return {.kind = fused, .children = children(in, in.count())};
    case kNamed:
      return {.kind = name, .text = decoder_.string_attribute(in), .children = children(in, 1)};
    case kFileLineColumn:
    case kFileRange: {
      const std::string_view path = decoder_.string_attribute(in);
      // A range is a list of up to four numbers, of which the first is the line.
      const bool has_line = code == kFileLineColumn || in.count() > 0;
      return {.kind = file, .line = has_line ? static_cast<int32_t>(in.varint()) : 0, .text = path};
    }
    default: return {};
  }
}

}  // namespace hlod::mlir::bytecode
