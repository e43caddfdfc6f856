// The random-number ops. Threefry and Philox are counter-based generators (Salmon et al., "Parallel
// random numbers: as easy as 1, 2, 3"), so they expand into plain integer arithmetic. Counters are
// assigned to elements as in XLA, so that rng-bit-generator gives the same bits.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

using enum ElementType;

Term low_half(const Term& x) { return x.to(u32); }
Term high_half(const Term& x) { return (x >> 32).to(u32); }
Term from_halves(const Term& low, const Term& high) { return low.to(u64) | (high.to(u64) << 32); }

/// Alternates the elements of equal arrays along `dim`.
Term interleave(std::vector<Term> parts, int64_t dim) {
  Ints dims = parts[0].dims();
  for (Term& part : parts) part = part.repeat(dim + 1, 1);
  dims[dim] *= std::ssize(parts);
  return Term::concatenate(parts, dim + 1).reshape(dims);
}

Term as_vector(std::vector<Term> scalars) {
  for (Term& scalar : scalars) scalar = scalar.repeat(0, 1);
  return Term::concatenate(scalars, 0);
}

std::vector<Term> threefry_block(const Term& key, const Term& counter) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const Term keys[] = {low_half(key), high_half(key), low_half(key) ^ high_half(key) ^ 0x1bd11bda};
  Term x = low_half(counter) + keys[0];
  Term y = high_half(counter) + keys[1];
  for (int pass = 1; pass <= 5; ++pass) {
    for (const int bits : kRotations[(pass - 1) % 2]) {
      x = x + y;
      y = x ^ ((y << bits) | (y >> (32 - bits)));
    }
    x = x + keys[pass % 3];
    y = y + (keys[(pass + 1) % 3] + pass);
  }
  return {x, y};
}

std::vector<Term> philox_block(const Term& key, const Term& low, const Term& high) {
  std::vector x = {low_half(low), high_half(low), low_half(high), high_half(high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const Term first = x[0].to(u64) * 0xd2511f53;
    const Term second = x[2].to(u64) * 0xcd9e8d57;
    x = {high_half(second) ^ x[1] ^ (low_half(key) + round * 0x9e3779b9), low_half(second),
         high_half(first) ^ x[3] ^ (high_half(key) + round * 0xbb67ae85), low_half(first)};
  }
  return x;
}

struct Draw {
  Term state;
  Term words;  ///< u32 or u64.
};

Draw threefry(Builder& b, const Term& state, ElementType word, const Ints& dims) {
  // Each counter yields two u32s. They go to neighbours along the first dimension of even size, or
  // else along the longest.
  Ints blocks = dims.empty() ? Ints{1} : dims;
  auto paired = std::ranges::find_if(blocks, [](int64_t size) { return size % 2 == 0; });
  if (paired == blocks.end()) paired = std::ranges::max_element(blocks);
  const int64_t dim = paired - blocks.begin();
  const int64_t length = *paired;
  if (word == u32) *paired = (length + 1) / 2;

  const Term key = state.at(0, 0);
  const Term counter = state.at(0, 1);
  const auto x = threefry_block(key, counter + Term::positions(b, blocks));
  const Term words =
      word == u64 ? from_halves(x[0], x[1]) : interleave(x, dim).slice(dim, 0, length);
  return {as_vector({key, counter + product(blocks)}), words.reshape(dims)};
}

Draw philox(Builder& b, const Term& state, ElementType word, const Ints& dims) {
  // In a state of two words, the key is also the counter's upper half.
  const int64_t state_words = state.dims()[0];
  const Term key = state.at(0, 0);
  const auto counter_plus = [&](Term::Operand steps) {
    const Term low = state.at(0, 1) + steps;
    return std::array{low, state.at(0, 2 % state_words) + (low < state.at(0, 1)).to(u64)};
  };
  const int64_t count = product(dims);
  const int64_t per_block = 16 / byte_size(word);
  const int64_t blocks = (count + per_block - 1) / per_block;
  const auto [low, high] = counter_plus(Term::positions(b, Ints{blocks}));
  std::vector<Term> x = philox_block(key, low, high);
  if (word == u64) x = {from_halves(x[0], x[1]), from_halves(x[2], x[3])};
  const auto next = counter_plus(blocks);
  return {as_vector({key, next[0], next[1]}).slice(0, 0, state_words),
          interleave(x, 0).slice(0, 0, count).reshape(dims)};
}

Term state_of_site(Builder& b, const Instruction& in) {
  return {b, b.add({Op::rng_state,
                    b.array(u64, Ints{3}),
                    {},
                    {{Attr::index, in.attributes.list(Attr::index)}}})};
}

/// Draws f32 or f64 values uniformly from [0, 1).
Term unit_interval(Builder& b, const Term& state, ElementType type, const Ints& dims) {
  const int digits = info(type).mantissa_bits + 1;
  const Term words = philox(b, state, unsigned_of_size(byte_size(type)), dims).words;
  return (words >> (info(type).bits - digits)).to(type) * std::ldexp(1.0, -digits);
}

}  // namespace

std::optional<Id> expand_rng_bit_generator(Builder& b, const Instruction& in) {
  const Shape& output = *in.shape->members[1];
  const int bits = info(output.element).bits;
  const bool is_threefry =
      in.attributes.number(Attr::algorithm) == static_cast<int>(hlo::RandomAlgorithm::three_fry);
  const Draw draw = (is_threefry ? threefry : philox)(b, {b, in.operands[0]},
                                                      bits == 64 ? u64 : u32, output.dims);
  return b.tuple({draw.state.id(), draw.words.decoded(output.element).id()});
}

std::optional<Id> expand_rng(Builder& b, const Instruction& in) {
  const ElementType type = in.shape->element;
  const Ints& dims = in.shape->dims;
  const Term state = state_of_site(b, in);
  const Term first(b, in.operands[0]), second(b, in.operands[1]);
  if (in.attributes.number(Attr::distribution) == static_cast<int>(hlo::Distribution::normal)) {
    const Term u = unit_interval(b, state, info(type).arithmetic, joined({{2}, dims}));
    const Term radius =
        (u.at(0, 0).apply(Op::negate).apply(Op::log_plus_one) * -2.0).apply(Op::sqrt);
    const Term normal = radius * (u.at(0, 1) * (2 * std::numbers::pi)).apply(Op::cosine);
    return (normal * second.widened() + first.widened()).to(type).id();
  }
  const auto uniform = [&] {
    if (is_float(type)) {
      const Term u = unit_interval(b, state, info(type).arithmetic, dims);
      return u * (second.widened() - first.widened()) + first.widened();
    }
    const Term words = philox(b, state, u64, dims).words;
    return words.apply(Op::remainder, second.to(u64) - first.to(u64)) + first.to(u64);
  };
  // Rounding can reach the upper bound, which is not in the range.
  const Term value = uniform().to(type);
  return where((value < second) & (first < second), value, first).id();
}

std::optional<Id> expand_rng_get_and_update_state(Builder& b, const Instruction& in) {
  const Term state = state_of_site(b, in);
  return as_vector({state.at(0, 1), state.at(0, 2) ^ (state.at(0, 0) * 0x9e3779b97f4a7c15)}).id();
}

/// The magnitude rounds up where the random bits, as a fraction, are less than its own fraction.
std::optional<Id> expand_stochastic_convert(Builder& b, const Instruction& in) {
  const Term x = Term(b, in.operands[0]).widened();
  const Term random(b, in.operands[1]);
  const Term whole = x.apply(Op::abs).apply(Op::floor);
  const Term fraction = (x.apply(Op::abs) - whole) * std::ldexp(1.0, info(random.type()).bits);
  const Term rounded = whole + (random < fraction.to(random.type())).to(x.type());
  return (rounded * x.apply(Op::sign)).to(in.shape->element).id();
}

}  // namespace hlod::passes
