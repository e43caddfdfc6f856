// What PTX's instructions compute, by NVIDIA's description of them.

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/abi/element_type.h"
#include "support/error.h"
#include "tests/cuda/simulator/ptx.h"

namespace hlod::simulator {
namespace {

[[noreturn]] void unknown(const Instruction& in) { refuse("the simulator lacks:{}", in.text); }

template <class T>
int relation(T a, T b) {
  return a < b ? kBelow : a == b ? kEqual : a > b ? kAbove : kUnordered;
}

float flushed(const Instruction& in, float x) {
  return in.flushes && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

template <class T>
T real(const Instruction& in, uint64_t bits) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<double>(bits);
  } else {
    return flushed(in, std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
}

/// Arithmetic on f32 has only one NaN.
uint64_t bits_of(const Instruction& in, float x) {
  return std::isnan(x) ? 0x7fffffff : std::bit_cast<uint32_t>(flushed(in, x));
}
uint64_t bits_of(const Instruction&, double x) { return std::bit_cast<uint64_t>(x); }

template <class T>
T extreme(const Instruction& in, T a, T b) {
  if (std::isunordered(a, b)) return in.keeps_nan ? a + b : std::fmax(a, b);
  const bool is_below = a < b || (a == b && std::signbit(a));
  return is_below == (in.opcode == Opcode::min) ? a : b;
}

template <class T>
uint64_t on_floats(const Instruction& in, uint64_t x, uint64_t y, uint64_t z) {
  const T a = real<T>(in, x), b = real<T>(in, y);
  switch (in.opcode) {
    case Opcode::setp: return (relation(a, b) & in.relations) != 0;
    case Opcode::atom:
    case Opcode::add: return bits_of(in, a + b);
    case Opcode::sub: return bits_of(in, a - b);
    case Opcode::mul: return bits_of(in, a * b);
    case Opcode::div: return bits_of(in, a / b);
    case Opcode::rcp: return bits_of(in, 1 / a);
    case Opcode::fma: return bits_of(in, std::fma(a, b, real<T>(in, z)));
    case Opcode::sqrt: return bits_of(in, std::sqrt(a));
    case Opcode::neg: return bits_of(in, -a);
    case Opcode::abs: return bits_of(in, std::abs(a));
    case Opcode::copysign: return bits_of(in, std::copysign(b, a));
    case Opcode::min:
    case Opcode::max: return bits_of(in, extreme(in, a, b));
    default: unknown(in);
  }
}

uint64_t convert(const Instruction& in, uint64_t bits) {
  const Type from = in.source, to = in.type;
  bits = as(from, bits);
  if (from.kind != 'f' && to.kind != 'f') return as(to, bits);
  long double x = from.kind == 's'   ? static_cast<long double>(static_cast<int64_t>(bits))
                  : from.kind != 'f' ? static_cast<long double>(bits)
                  : from.bits == 64  ? real<double>(in, bits)
                  : from.bits == 32  ? real<float>(in, bits)
                                     : decode_small_float(ElementType::f16, bits);
  if (in.integral == 'n') x = std::nearbyint(x);
  if (in.integral == 'z') x = std::trunc(x);
  if (in.integral == 'm') x = std::floor(x);
  if (in.integral == 'p') x = std::ceil(x);
  if (to.kind == 'f') {
    if (to.bits == 16) return encode_small_float(ElementType::f16, static_cast<double>(x));
    return to.bits == 32 ? bits_of(in, static_cast<float>(x)) : bits_of(in, static_cast<double>(x));
  }
  if (std::isnan(x)) return 0;
  const long double limit = std::ldexp(1.0L, to.bits - (to.kind == 's'));
  x = std::clamp(x, to.kind == 's' ? -limit : 0, limit - 1);
  return to.kind == 's' ? static_cast<uint64_t>(static_cast<int64_t>(x)) : static_cast<uint64_t>(x);
}

uint64_t permute(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint64_t byte = bytes >> 8 * (selectors & 7) & 255;
    result |= (selectors & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return result;
}

uint64_t on_integers(const Instruction& in, uint64_t x, uint64_t y, uint64_t z, uint64_t w) {
  using Wide = __int128;
  const Type type = in.type;
  const auto widened = [&](uint64_t bits) {
    return type.kind == 's' ? Wide{static_cast<int64_t>(as(type, bits))} : Wide{as(type, bits)};
  };
  const Wide a = widened(x), b = widened(y);
  const int count = static_cast<int>(std::min<uint32_t>(y, type.bits));
  switch (in.opcode) {
    case Opcode::setp: return (relation(a, b) & in.relations) != 0;
    case Opcode::atom:
    case Opcode::add: return x + y;
    case Opcode::sub: return x - y;
    case Opcode::mad:
    case Opcode::mul:
      return (static_cast<unsigned __int128>(a) * b >> (in.high ? type.bits : 0)) + z;
    case Opcode::div: return b == 0 ? -1 : a / b;
    case Opcode::rem: return b == 0 ? -1 : a % b;
    case Opcode::neg: return -x;
    case Opcode::abs: return a < 0 ? -a : a;
    case Opcode::min: return std::min(a, b);
    case Opcode::max: return std::max(a, b);
    case Opcode::bit_and: return x & y;
    case Opcode::bit_or: return x | y;
    case Opcode::bit_xor: return x ^ y;
    case Opcode::bit_not: return ~x;
    case Opcode::shl: return a << count;
    case Opcode::shr: return a >> count;
    case Opcode::popc: return std::popcount<uint64_t>(a);
    case Opcode::clz: return type.bits - std::bit_width<uint64_t>(a);
    case Opcode::prmt: return permute(b << 32 | a, z);
    case Opcode::shf: {
      const uint32_t by = in.clamps ? std::min<uint32_t>(z, 32) : z & 31;
      return in.left ? (b << 32 | a) << by >> 32 : (b << 32 | a) >> by;
    }
    case Opcode::bfe:
      return (z & 255) == 0 ? 0 : as({type.kind, std::min<int>(z & 255, 64)}, a >> count);
    case Opcode::bfi: {
      const uint64_t field = ((Wide{1} << (w & 255)) - 1) << (z & 255);
      return (y & ~field) | (x << (z & 255) & field);
    }
    default: unknown(in);
  }
}

}  // namespace

uint64_t evaluate(const Instruction& in, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  switch (in.opcode) {
    case Opcode::mov: return a;
    case Opcode::pack: return as({'b', in.type.bits / 2}, a) | b << in.type.bits / 2;
    case Opcode::selp: return c & 1 ? a : b;
    case Opcode::cvt: return convert(in, a);
    default: break;
  }
  if (in.type.kind != 'f') return on_integers(in, a, b, c, d);
  if (in.type.bits == 16) {
    const auto widened = [](uint64_t half) {
      return std::bit_cast<uint32_t>(decode_small_float(ElementType::f16, half));
    };
    const uint64_t result = on_floats<float>(in, widened(a), widened(b), widened(c));
    return in.opcode == Opcode::setp
               ? result
               : encode_small_float(ElementType::f16, real<float>(in, result));
  }
  return in.type.bits == 32 ? on_floats<float>(in, a, b, c) : on_floats<double>(in, a, b, c);
}

}  // namespace hlod::simulator
