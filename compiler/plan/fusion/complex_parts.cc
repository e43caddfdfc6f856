#include "compiler/plan/fusion/complex_parts.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::plan {
namespace {

class PartSplitter {
  using enum ScalarOp;

 public:
  explicit PartSplitter(const Nest& old) : old_(old) {
    b_.nest().extents = old.extents;
    b_.nest().parallel_axes = old.parallel_axes;
    int accumulators = 0;
    for (const Accumulator& each : old.accumulators) {
      first_accumulator_.push_back(accumulators);
      accumulators += count_of(each.node);
    }
  }

  std::optional<Nest> run() && {
    for (const Node& node : old_.nodes) {
      const std::optional<Parts> parts = split(node);
      if (!parts) return std::nullopt;
      now_.push_back(*parts);
    }
    for (const auto [node, initial, next] : old_.accumulators) {
      for (int i = 0; i < count_of(node); ++i) {
        b_.nest().accumulators.push_back({now_[node][i], now_[initial][i], now_[next][i]});
      }
    }
    split_stores(old_.stores, b_.nest().stores);
    split_stores(old_.totals, b_.nest().totals);
    return b_.finish();
  }

 private:
  using Parts = std::array<NodeId, 2>;  // A real value has only the first.

  std::optional<Parts> split(const Node& node) {
    const ElementType type = component_type(node.type);
    const int count = is_complex(node.type) ? 2 : 1;
    const auto each = [&](const auto& make) {
      const NodeId first = make(0);
      return Parts{first, count == 2 ? make(1) : first};
    };
    const auto part_by_part = [&](int i) {
      Node part{node.op, type};
      for (int in = 0; in < arity(node.op); ++in) part.inputs[in] = now_[node.inputs[in]][i];
      return b_.add(part);
    };
    switch (node.op) {
      case constant: return each([&](int i) { return b_.bits(type, node.value >> (32 * i)); });
      case load: return each([&](int i) { return b_.load(type, address(node.value, count, i)); });
      case index: return each([&](int) { return b_.index(type, address(node.value, 1, 0)); });
      case accumulator:
        return each(
            [&](int i) { return b_.accumulator(type, first_accumulator_[node.value] + i); });
      case complex: return Parts{now_[node.inputs[0]][0], now_[node.inputs[1]][0]};
      default: break;
    }
    const int input_count = count_of(node.used().back());
    if (count == 1 && input_count == 1) return each(part_by_part);
    const Parts x = now_[node.inputs[0]], y = now_[node.used().back()];
    const auto real_valued = [](NodeId value) { return Parts{value, value}; };
    switch (node.op) {
      case bitcast:
        if (count != input_count) return std::nullopt;
        [[fallthrough]];
      case select:
      case negate:
      case add:
      case subtract: return each(part_by_part);
      case real: return real_valued(x[0]);
      case imag: return real_valued(x[1]);
      case equal:
      case not_equal: {
        const NodeId reals = b_.apply(node.op, x[0], y[0]);
        const NodeId imags = b_.apply(node.op, x[1], y[1]);
        return real_valued(b_.apply(node.op == equal ? bit_and : bit_or, reals, imags));
      }
      case multiply: return product(x, y);
      case divide: return type == ElementType::f32 ? std::optional(quotient(x, y)) : std::nullopt;
      case abs: return real_valued(magnitude(x));
      case exp: return exponential(x);
      default: return std::nullopt;
    }
  }

  Parts product(Parts x, Parts y) {
    const NodeId rr = b_.apply(multiply, x[0], y[0]), ii = b_.apply(multiply, x[1], y[1]);
    const NodeId ri = b_.apply(multiply, x[0], y[1]), ir = b_.apply(multiply, x[1], y[0]);
    return {b_.apply(subtract, rr, ii), b_.apply(add, ri, ir)};
  }

  /// Divides in f64, where no square of an f32 overflows. Where both parts come out as NaN, C's
  /// rules recover an infinity or a zero.
  Parts quotient(Parts narrow_x, Parts narrow_y) {
    const auto both = [](Parts z, const auto& change) {
      const NodeId first = change(z[0]);
      return Parts{first, change(z[1])};
    };
    const auto either = [&](ScalarOp join, Parts z, const auto& test) {
      const Parts tests = both(z, test);
      return b_.apply(join, tests[0], tests[1]);
    };
    const auto widen = [&](NodeId part) { return b_.convert(part, ElementType::f64); };
    const auto is_infinite = [&](NodeId part) { return is(b_.apply(abs, part), kInfinite); };
    const auto is_nan = [&](NodeId part) { return b_.apply(not_equal, part, part); };
    const auto direction = [&](NodeId part) {
      return b_.apply(select, is_infinite(part), b_.apply(sign, part),
                      with_sign_of(number(part, 0), part));
    };
    const auto times_conjugate = [&](Parts p, Parts q) {
      return product(p, {q[0], b_.apply(negate, q[1])});
    };
    const auto scaled = [&](Parts z, ScalarOp op, NodeId by) {
      return both(z, [&](NodeId part) { return b_.apply(op, part, by); });
    };
    const auto chosen = [&](NodeId test, Parts yes, Parts no) {
      const NodeId first = b_.apply(select, test, yes[0], no[0]);
      return Parts{first, b_.apply(select, test, yes[1], no[1])};
    };
    const Parts x = both(narrow_x, widen), y = both(narrow_y, widen);
    const NodeId infinity = number(x[0], kInfinite), norm = times_conjugate(y, y)[0];
    const Parts usual = scaled(times_conjugate(x, y), divide, norm);

    const Parts by_zero = scaled(x, multiply, with_sign_of(infinity, y[0]));
    const Parts of_infinity = scaled(times_conjugate(both(x, direction), y), multiply, infinity);
    const Parts by_infinity = times_conjugate(x, both(y, direction));
    Parts rare = chosen(either(bit_or, x, is_infinite), of_infinity, usual);
    rare = chosen(either(bit_or, y, is_infinite), scaled(by_infinity, multiply, number(norm, 0)),
                  rare);
    rare = chosen(is(norm, 0), by_zero, rare);
    return both(chosen(either(bit_and, usual, is_nan), rare, usual),
                [&](NodeId part) { return b_.convert(part, ElementType::f32); });
  }

  /// Both arguments are f64, and `magnitude` is not negative.
  NodeId with_sign_of(NodeId magnitude, NodeId x) {
    const NodeId sign_bit = b_.apply_with(bit_and, b_.bitcast(x, ElementType::u64), 1ULL << 63);
    return b_.bitcast(b_.apply(bit_or, b_.bitcast(magnitude, ElementType::u64), sign_bit),
                      ElementType::f64);
  }

  /// Scales by the larger part, so that no square overflows. An infinite part gives infinity even
  /// if the other is a NaN.
  NodeId magnitude(Parts z) {
    const NodeId a = b_.apply(abs, z[0]), b = b_.apply(abs, z[1]);
    const NodeId larger = b_.apply(maximum, a, b), smaller = b_.apply(minimum, a, b);
    const NodeId ratio = b_.apply(divide, smaller, larger);
    const NodeId one = number(a, 1), infinity = number(a, kInfinite);
    const NodeId usual =
        b_.apply(multiply, larger, b_.apply(sqrt, b_.apply(multiply_add, ratio, ratio, one)));
    const NodeId finite = b_.apply(select, is(smaller, 0), larger, usual);
    const NodeId a_is_infinite = is(a, kInfinite);
    return b_.apply(select, b_.apply(bit_or, a_is_infinite, is(b, kInfinite)), infinity, finite);
  }

  /// Gives the same answers as the C library for a real or infinite argument, and where exp(x)
  /// overflows but the result does not.
  Parts exponential(Parts z) {
    const NodeId zero = number(z[0], 0), one = number(z[0], 1);
    const NodeId is_large = b_.apply(less, number(z[0], 80), z[0]);
    const NodeId half = b_.apply(multiply, z[0], number(z[0], 0.5));
    const NodeId first = b_.apply(exp, b_.apply(select, is_large, half, z[0]));
    const NodeId second = b_.apply(select, is_large, first, one);
    const auto scaled = [&](ScalarOp wave) {
      return b_.apply(multiply, b_.apply(multiply, first, b_.apply(wave, z[1])), second);
    };
    const NodeId x = scaled(cos), y = scaled(sin);
    const NodeId has_angle = b_.apply(is_finite, z[1]);
    const NodeId vanishes = is(z[0], -kInfinite);
    const NodeId lost = b_.apply(select, is(z[0], kInfinite), z[0], x);
    const NodeId real_part = b_.apply(select, has_angle, x, b_.apply(select, vanishes, zero, lost));
    const NodeId imag_part = b_.apply(select, has_angle, y, b_.apply(select, vanishes, zero, y));
    return {real_part, b_.apply(select, is(z[1], 0), z[1], imag_part)};
  }

  void split_stores(const std::vector<Store>& stores, std::vector<Store>& split) {
    for (const auto [node, to] : stores) {
      for (int i = 0; i < count_of(node); ++i) {
        split.push_back({now_[node][i], b_.address(address(to, count_of(node), i))});
      }
    }
  }

  Address address(size_t number, int parts, int part) const {
    Address split = old_.addresses[number] * parts;
    split.offset += part;
    for (Address::Term& term : split.terms) term.node = now_[term.node][0];
    return split;
  }

  NodeId number(NodeId like, double value) {
    return b_.bits(b_.type(like), b_.type(like) == ElementType::f64
                                      ? std::bit_cast<uint64_t>(value)
                                      : std::bit_cast<uint32_t>(static_cast<float>(value)));
  }
  NodeId is(NodeId x, double value) { return b_.apply(equal, x, number(x, value)); }
  int count_of(NodeId node) const { return is_complex(old_.nodes[node].type) ? 2 : 1; }

  static constexpr double kInfinite = std::numeric_limits<double>::infinity();

  const Nest& old_;
  NestBuilder b_;
  std::vector<Parts> now_;              // What each old node has become.
  std::vector<int> first_accumulator_;  // The first new accumulator of each old one.
};

}  // namespace

std::optional<Nest> in_real_parts(const Nest& nest) {
  if (std::ranges::none_of(nest.nodes, is_complex, &Node::type)) return std::nullopt;
  return PartSplitter(nest).run();
}

}  // namespace hlod::plan
