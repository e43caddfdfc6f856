// The counter-based generators of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3",
// with their output arranged as XLA arranges it.

#include <array>
#include <bit>
#include <cmath>

#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

using Counter = unsigned __int128;

/// Threefry-2x32 with 20 rounds. The two words are the halves of each argument, low one first.
uint64_t threefry(uint64_t key, uint64_t counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto k0 = static_cast<uint32_t>(key), k1 = static_cast<uint32_t>(key >> 32);
  const uint32_t keys[] = {k0, k1, k0 ^ k1 ^ 0x1BD11BDA};
  uint32_t x = static_cast<uint32_t>(counter) + k0, y = static_cast<uint32_t>(counter >> 32) + k1;
  for (uint32_t round = 1; round <= 20; ++round) {
    x += y;
    y = std::rotl(y, kRotations[(round - 1) % 8]) ^ x;
    if (round % 4 != 0) continue;
    x += keys[round / 4 % 3];
    y += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return uint64_t{y} << 32 | x;
}

/// Philox-4x32 with 10 rounds.
Counter philox(uint64_t key, Counter counter) {
  auto k = std::bit_cast<std::array<uint32_t, 2>>(key);
  auto x = std::bit_cast<std::array<uint32_t, 4>>(counter);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0], second = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(second >> 32) ^ x[1] ^ k[0], static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ x[3] ^ k[1], static_cast<uint32_t>(first)};
    k = {k[0] + 0x9E3779B9, k[1] + 0xBB67AE85};
  }
  return std::bit_cast<Counter>(x);
}

/// Fills an array from successive Philox blocks. An element takes 32 bits, or 64 if it needs them.
Arrays philox_bits(Array state, const ArrayType& type) {
  const bool has_high_word = state.type.dims[0] == 3;
  const uint64_t key = state.get(0).bits;
  const Counter counter = Counter{state.get(has_high_word ? 2 : 0).bits} << 64 | state.get(1).bits;
  const int width = std::max(info(type.element).bits, 32), per_block = 128 / width;
  Array bits = zeros(type);
  for (int64_t i = 0; i < type.elements(); ++i) {
    const Counter block = philox(key, counter + i / per_block);
    bits.set(i, wrapped(type.element, static_cast<uint64_t>(block >> i % per_block * width)));
  }
  const Counter next = counter + (type.elements() + per_block - 1) / per_block;
  state.set(1, {ElementType::u64, static_cast<uint64_t>(next)});
  if (has_high_word) state.set(2, {ElementType::u64, static_cast<uint64_t>(next >> 64)});
  return {std::move(state), std::move(bits)};
}

/// Fills an array from Threefry blocks. A 64-bit element takes a whole block. A narrower one shares
/// a block with its neighbour along one dimension: the first of even size, or else the longest.
Arrays threefry_bits(Array state, const ArrayType& type) {
  const uint64_t key = state.get(0).bits, counter = state.get(1).bits;
  const Ints dims = type.rank() == 0 ? Ints{1} : type.dims;
  const auto even = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  const int64_t dim = (even != dims.end() ? even : std::ranges::max_element(dims)) - dims.begin();
  const int per_block = info(type.element).bits == 64 ? 1 : 2;
  Ints blocks = dims;
  blocks[dim] = (dims[dim] + per_block - 1) / per_block;
  Array bits = tabulate({type.element, dims}, [&](Ints index) {
    const int64_t half = index[dim] % per_block;
    index[dim] /= per_block;
    return wrapped(type.element, threefry(key, counter + position_of(index, blocks)) >> 32 * half);
  });
  bits.type = type;
  state.set(1, {ElementType::u64, counter + product(blocks)});
  return {std::move(state), std::move(bits)};
}

}  // namespace

Arrays rng_bit_generator(const Step& step) {
  const auto algorithm = static_cast<hlo::RandomAlgorithm>(step.number(Attr::algorithm));
  return algorithm == hlo::RandomAlgorithm::three_fry
             ? threefry_bits(step.operand(0), step.result(1))
             : philox_bits(step.operand(0), step.result(1));
}

Arrays stochastic_convert(const Step& step) {
  return {tabulate(step.result(), [&](const Ints& index) {
    const Real x = step.operand(0).get(index).real();
    const Scalar random = step.operand(1).get(index);
    Real whole = 0;
    const Real fraction = std::modf(std::abs(x), &whole);
    if (random.real() < std::floor(std::ldexp(fraction, info(random.type).bits))) whole += 1;
    return rounded(step.result().element, std::copysign(whole, x));
  })};
}

}  // namespace hlod::reference
