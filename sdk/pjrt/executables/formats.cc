#include "sdk/pjrt/executables/formats.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "sdk/pjrt/devices/device.h"

namespace hlod::pjrt {
namespace {

void add_formats(const hlo::Shape& shape, std::vector<Format>& formats) {
  for (const hlo::Shape& member : shape.members()) add_formats(member, formats);
  const auto element = static_cast<ElementType>(shape.element_type());
  if (element == ElementType::tuple) return;
  ArrayType type{element, {shape.dims().begin(), shape.dims().end()}};
  const auto& given = shape.layout().minor_to_major();
  Ints order = checked_order(type, {given.data(), static_cast<size_t>(given.size())});
  formats.push_back({std::move(type), std::move(order)});
}

/// As on XLA, a donation that no result has the size to use leaves its argument alive.
void mark_donated(const v1::Signature& signature, std::vector<Format>& parameters) {
  if (signature.donated().empty()) return;
  std::vector<Format> results;
  add_formats(signature.shape().result(), results);
  std::set<int64_t> sizes;
  for (const Format& result : results) {
    if (!result.is_token()) sizes.insert(result.type.bytes());
  }
  for (const int64_t position : signature.donated()) {
    Format& parameter = parameters.at(position);
    parameter.is_donated = !parameter.is_token() && sizes.contains(parameter.type.bytes());
  }
}

int memory_kind_named(std::string_view name) {
  if (name.empty()) return 0;
  const auto found = std::ranges::find(kMemoryKinds, name);
  if (found == kMemoryKinds.end()) {
    refuse("the program asks for the memory kind '{}', but devices have only {}", name,
           fmt::join(kMemoryKinds, ", "));
  }
  return static_cast<int>(found - kMemoryKinds.begin());
}

}  // namespace

Formats Formats::of_parameters(const v1::Signature& signature) {
  std::vector<Format> formats;
  for (const hlo::Shape& shape : signature.shape().parameters()) add_formats(shape, formats);
  mark_donated(signature, formats);
  return {std::move(formats), signature.parameter_memories()};
}

Formats Formats::of_results(const v1::Signature& signature) {
  std::vector<Format> formats;
  add_formats(signature.shape().result(), formats);
  return {std::move(formats), signature.result_memories()};
}

Formats::Formats(std::vector<Format> formats, const Names& memory_kinds)
    : formats_(std::move(formats)) {
  owned_layouts_.reserve(size());  // So that none moves.
  for (int i = 0; i < std::ssize(formats_); ++i) {
    Format& format = formats_[i];
    if (i < memory_kinds.size()) format.memory_kind = memory_kind_named(memory_kinds[i]);
    kinds_.push_back(kMemoryKinds[format.memory_kind].data());
    kind_sizes_.push_back(kMemoryKinds[format.memory_kind].size());
    layouts_.push_back(&owned_layouts_.emplace_back(format.type.rank(), format.minor_to_major));
  }
}

}  // namespace hlod::pjrt
