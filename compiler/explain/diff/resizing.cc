#include "compiler/explain/diff/resizing.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include "support/numbers.h"

namespace hlod::why {
namespace {

// These keep a comparison linear.
constexpr size_t kMostCauses = 16;
constexpr size_t kMostSizesTried = 64;

/// Whether two values are the same whole multiple of a size, before and after.
bool are_multiples(double was, double now, Resize size, double tolerance) {
  const double factor = std::round(was / static_cast<double>(size.first));
  const auto is_near = [&](double value, int64_t of) {
    return std::abs(value - factor * static_cast<double>(of)) <= tolerance * std::abs(value);
  };
  return factor != 0 && std::isfinite(was + now) && is_near(was, size.first) &&
         is_near(now, size.second);
}

}  // namespace

std::vector<Resize> resizes(const ArrayType& was, const ArrayType& now) {
  std::vector<Resize> found;
  for (int d = 0; was.rank() == now.rank() && d < was.rank(); ++d) {
    const Resize resize{was.dims[d], now.dims[d]};
    if (resize.first != resize.second && std::ranges::count(found, resize) == 0) {
      found.push_back(resize);
    }
  }
  return found;
}

void Resizing::add_cause(const ArrayType& was, const ArrayType& now) {
  for (const Resize& resize : resizes(was, now)) add_cause(resize);
  rank_changed_ |= was.rank() != now.rank();
  add_effect(was, now);
}

void Resizing::add_cause(Resize resize) {
  if (causes_.size() < kMostCauses && std::ranges::count(causes_, resize) == 0) {
    causes_.push_back(resize);
  }
  sizes_.insert(resize);
}

void Resizing::add_effect(const ArrayType& was, const ArrayType& now) {
  for (const Resize& resize : resizes(was, now)) sizes_.insert(resize);
  if (was.elements() != now.elements()) sizes_.emplace(was.elements(), now.elements());
  if (was.element != now.element) types_.emplace(was.element, now.element);
}

bool Resizing::explains(Resize resize) const {
  const auto [was, now] = std::pair<double, double>(resize);
  return sizes_.contains(resize) || std::ranges::any_of(causes_, [&](Resize cause) {
           const auto [from, to] = std::pair<double, double>(cause);
           // This matches sizes such as n - 1, the padding up to a fixed size, 3n and n / 2.
           return std::abs(now - was) == std::abs(to - from) ||
                  (was != 0 && std::abs(was * to - now * from) < from);
         });
}

bool Resizing::explains_shape(const ArrayType& was, const ArrayType& now) const {
  if (was.element != now.element && !types_.contains({was.element, now.element})) return false;
  if (rank_changed_) return true;
  if (was.rank() != now.rank()) return false;
  return std::ranges::all_of(resizes(was, now), [&](Resize resize) { return explains(resize); });
}

bool Resizing::explains_attributes(std::string_view was, std::string_view now) const {
  if (rank_changed_) return true;
  while (!was.empty() && !now.empty()) {
    if (const auto before = consume_number<int64_t>(was)) {
      const auto after = consume_number<int64_t>(now);
      if (!after || (*before != *after && !explains({*before, *after}))) return false;
    } else {
      if (was.front() != now.front()) return false;
      was.remove_prefix(1);
      now.remove_prefix(1);
    }
  }
  return was.empty() && now.empty();
}

bool Resizing::explains_value(double was, double now, double tolerance) const {
  const auto follows = [&](Resize size) {
    const auto [from, to] = std::pair<double, double>(size);
    if (was - from == now - to && std::abs(was - from) <= 1) return true;
    // These powers match a count, a mean's factor, and the scale of attention or of an initial
    // value.
    return std::ranges::any_of(std::initializer_list<double>{1, -1, 2, -2}, [&](double power) {
      return are_multiples(std::pow(was, power), std::pow(now, power), size, 2 * tolerance);
    });
  };
  return std::ranges::any_of(causes_, follows) ||
         std::ranges::any_of(sizes_ | std::views::take(kMostSizesTried), follows);
}

}  // namespace hlod::why
