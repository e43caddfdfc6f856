// Generators for dots and convolutions.
#include <cmath>

#include "tests/fuzz/window.h"

namespace hlod::fuzz {
namespace {

/// This bounds the reference evaluator's work on one product.
int64_t most_multiplies(const Scope& s) { return 100 * s.rng.most_elements(); }

/// Makes `x` and an array of `dims` so small that a sum of `terms` products is exact.
Values factors(Scope& s, Value x, const Ints& dims, int64_t terms) {
  const auto count = static_cast<double>(std::max<int64_t>(terms, 1));
  if (wide_sum_limit(x.element) < 4 * count) x = s.convert(x, is_complex(x.element) ? c128 : f32);
  const double limit = std::sqrt(wide_sum_limit(x.element) / count);
  // A product can read a view, such as a transpose, without copying it, so views are worth testing.
  Value y;
  if (s.rng.one_in(3)) {
    const Ints order = s.rng.shuffled(counting(std::ssize(dims)));
    y = s.fit(s.like({x.element, picked(dims, inverse(order))}), limit);
    y = s.add({x.element, dims}, "transpose", {y}, y.bound, "dimensions=" + braced(order));
  } else {
    y = s.fit(s.like({x.element, dims}), limit);
  }
  return {s.fit(x, limit), y};
}

/// Adds a product of `dims`, whose type may be wider than that of its operands.
void offer_product(Scope& s, const char* op, const Values& pair, const Ints& dims, int64_t terms,
                   const std::string& attributes) {
  ElementType type = pair[0].element;
  if (type != pred && info(type).bits < 32 && s.rng.one_in(3)) type = is_float(type) ? f32 : s32;
  const double bound = kRoundedUp * pair[0].bound * pair[1].bound * static_cast<double>(terms);
  s.offer(s.add({type, dims}, op, pair, is_inexact(type) ? bound : kAny, attributes));
}

/// Returns `x` sliced to size 0 along one dimension.
Value emptied(Scope& s, const Value& x, int64_t dim) {
  ArrayType type = x;
  type.dims[dim] = 0;
  return s.like(type);
}

/// May convert `x` to another type, because narrow, integer and complex products are each expanded
/// differently.
Value in_any_type(Scope& s, const Value& x) {
  if (!s.rng.one_in(3)) return x;
  return s.convert(x, s.rng.among({bf16, bf16, f16, f8e4m3fn, s8, u8, s16, c64, c128}));
}

void dot(Scope& s, Value x) {
  x = in_any_type(s, x);
  Ints batch, contracting, free;
  for (int d = 0; d < x.rank(); ++d) {
    const bool usual = !s.rng.one_in(3);
    const int64_t role = !usual              ? s.rng.below(3)
                         : d + 1 == x.rank() ? 1
                         : d + 2 == x.rank() ? 2
                                             : 0;
    (role == 0 ? batch : role == 1 ? contracting : free).push_back(d);
  }
  contracting = s.rng.shuffled(contracting);
  if (!contracting.empty() && s.rng.one_in(12)) x = emptied(s, x, contracting[0]);
  const int64_t terms = product(picked(x.dims, contracting));
  Ints own(s.rng.among({0, 1, 1, 1, 2}));
  for (int64_t& size : own) size = s.rng.among<int64_t>({1, 3, 8, 16, 21, 64, 160, terms});
  const Ints unordered = joined({picked(x.dims, batch), picked(x.dims, contracting), own});
  if (product(unordered) > s.rng.most_elements() ||
      x.elements() * product(own) > most_multiplies(s)) {
    return;
  }
  const int rank = static_cast<int>(unordered.size());
  const Ints order = s.rng.one_in(2) ? counting(rank) : s.rng.shuffled(counting(rank));
  const Ints place = inverse(order);
  const Ints y_batch = picked(place, counting(std::ssize(batch)));
  const Ints y_contracting = picked(place, counting(std::ssize(contracting), std::ssize(batch)));

  Values pair = factors(s, x, picked(unordered, order), terms);
  Ints sides[][3] = {{batch, contracting, picked(x.dims, free)},
                     {y_batch, y_contracting,
                      picked(pair[1].dims, other_dims(rank, joined({y_batch, y_contracting})))}};
  if (s.rng.one_in(3)) {
    std::swap(pair[0], pair[1]);
    std::swap(sides[0], sides[1]);
  }
  const auto& [left, right] = sides;
  offer_product(s, "dot", pair, joined({picked(x.dims, batch), left[2], right[2]}), terms,
                fmt::format("lhs_batch_dims={}, lhs_contracting_dims={}, rhs_batch_dims={}, "
                            "rhs_contracting_dims={}",
                            braced(left[0]), braced(left[1]), braced(right[0]), braced(right[1])));
}

void convolution(Scope& s, Value x) {
  while (x.rank() < 3) {
    Ints dims = x.dims;
    dims.insert(dims.begin() + s.rng.between(0, x.rank()), 1);
    x = s.reshape(x, dims);
  }
  x = in_any_type(s, x);
  if (s.rng.one_in(16)) x = emptied(s, x, s.rng.below(x.rank()));
  const auto layout = [&] {
    return s.rng.one_in(2) ? counting(x.rank()) : s.rng.shuffled(counting(x.rank()));
  };
  const auto labels = [&](char first, char last, const Ints& order) {
    std::string text;
    for (const int64_t d : order) {
      text += d == 0 ? first : d + 1 == x.rank() ? last : static_cast<char>('0' + d - 1);
    }
    return text;
  };
  // Each list gives the dimensions in the order batch, spatial, feature.
  const Ints x_order = layout(), kernel_order = layout(), result_order = layout();
  const Ints input = picked(x.dims, inverse(x_order));
  Window window;
  for (int d = 1; d + 1 < x.rank(); ++d) window.add_any(s.rng, input[d], Window::Kind::reversible);
  const int64_t groups =
      s.rng.among<int64_t>({1, 1, std::gcd(input.back(), 6), std::min<int64_t>(input.back(), 33)});
  if (groups == 0 || input.back() % groups != 0) return;
  const int64_t batch_groups = groups == 1 && s.rng.one_in(5) ? std::gcd(input[0], 6) : 1;
  const int64_t features = groups * batch_groups * s.rng.among({1, 2, 5, 16});
  const Ints kernel = joined({{input.back() / groups}, window.sizes, {features}});
  const Ints result = joined({{input[0] / batch_groups}, window.places, {features}});
  const int64_t terms = product(kernel) / features;
  if (product(result) * std::max(terms, product(window.sizes)) > most_multiplies(s) ||
      product(kernel) > s.rng.most_elements()) {
    return;
  }
  const Values pair = factors(s, x, picked(kernel, kernel_order), terms);
  offer_product(
      s, "convolution", pair, picked(result, result_order), terms,
      fmt::format("{}, dim_labels={}_{}->{}, feature_group_count={}, batch_group_count={}",
                  window.text(), labels('b', 'f', x_order), labels('i', 'o', kernel_order),
                  labels('b', 'f', result_order), groups, batch_groups));
}

constexpr Generator kProductGenerators[] = {{dot, 14, views | rows | spmd}, {convolution, 10}};

}  // namespace

std::span<const Generator> product_generators() { return kProductGenerators; }

}  // namespace hlod::fuzz
