#include "sdk/pjrt/layouts/layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace hlod::pjrt {
namespace {

Ints in_full(size_t rank, IntSpan minor_to_major) {
  if (!minor_to_major.empty()) return {minor_to_major.begin(), minor_to_major.end()};
  Ints order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

}  // namespace

Ints checked_order(const ArrayType& type, IntSpan minor_to_major) {
  const Ints row_major = in_full(type.rank(), {});
  if (std::ranges::equal(minor_to_major, row_major)) return {};
  if (!std::ranges::is_permutation(minor_to_major, row_major)) {
    refuse("{{{}}} is no layout for {}", fmt::join(minor_to_major, ","), to_string(type));
  }
  return {minor_to_major.begin(), minor_to_major.end()};
}

ArrayType stored_type(ArrayType type, IntSpan minor_to_major) {
  if (minor_to_major.empty()) return type;
  ArrayType stored{type.element};
  for (size_t i = minor_to_major.size(); i-- > 0;) {
    stored.dims.push_back(type.dims[minor_to_major[i]]);
  }
  return stored;
}

Ints byte_strides(const ArrayType& type, IntSpan minor_to_major) {
  Ints strides(type.rank());
  int64_t stride = byte_size(type.element);
  for (int i = 0; i < type.rank(); ++i) {
    const int64_t dim = minor_to_major.empty() ? type.rank() - 1 - i : minor_to_major[i];
    strides[dim] = stride;
    stride *= type.dims[dim];
  }
  return strides;
}

LayoutText::LayoutText(size_t rank, IntSpan minor_to_major)
    : text(fmt::format("{{{}}}", fmt::join(in_full(rank, minor_to_major), ","))) {}

}  // namespace hlod::pjrt
