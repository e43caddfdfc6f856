#include "tests/fuzz/scope.h"

#include <bit>
#include <cmath>

#include "tests/harness.h"

namespace hlod::fuzz {

double exact_limit(ElementType type) {
  if (!is_inexact(type)) return kAny;
  if (info(type).bits == 8) return kSmall;
  return std::ldexp(1, std::min(info(component_type(type)).mantissa_bits + 1, 22));
}

double wide_sum_limit(ElementType type) {
  return type == bf16 ? exact_limit(f32) : type == f16 ? 30'000 : exact_limit(type);
}

std::string braced(IntSpan list) {
  std::string text;
  for (const int64_t item : list) text += (text.empty() ? "" : ",") + std::to_string(item);
  return "{" + text + "}";
}

std::string tuple_type(const Values& values) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : ", ") + to_string(value);
  return "(" + text + ")";
}

std::vector<int> ids(const Values& values) {
  std::vector<int> list;
  for (const Value& value : values) list.push_back(value.id);
  return list;
}

Callee combiner(Random& rng, ElementType type, const std::string& op) {
  const std::string name = rng.new_name();
  const std::string root = op.empty() ? "copy(b)" : op + (rng.one_in(4) ? "(b, a)" : "(a, b)");
  return {name, fmt::format("{0} {{\n  a = {1}[] parameter(0)\n  b = {1}[] parameter(1)\n"
                            "  ROOT r = {1}[] {2}\n}}\n",
                            name, info(type).name, root)};
}

Callee pair_combiner(Random& rng, ElementType first, ElementType second, const std::string& body) {
  const std::string name = rng.new_name();
  return {name, fmt::format("{0} {{\n  a = {1}[] parameter(0)\n  i = {2}[] parameter(1)\n"
                            "  b = {1}[] parameter(2)\n  j = {2}[] parameter(3)\n"
                            "{3}  ROOT r = ({1}[], {2}[]) tuple(c, k)\n}}\n",
                            name, info(first).name, info(second).name, body)};
}

Random::Random(uint64_t seed) : engine_(seed) {
  using enum Size;
  theme_ =
      among({no_theme, no_theme, no_theme, no_theme, no_theme, views, rows, state, state, spmd});
  replicas_ = theme_ == spmd ? among({1, 2, 2, 2, 3, 4, 4, 6}) : 1;
  size_ = among({tiny, tiny, hollow, ragged, ragged, prime});
  // Large arrays exercise threads, pipelines and split sums, but they are slow, and so rare.
  if (one_in(theme_ == rows ? 2 : 14)) size_ = one_in(3) ? long_rows : large;
  most_elements_ = size_ >= large ? 100'000 : 6'000;
  usual_element_ =
      one_in(3) ? any_element() : among({f32, f32, f32, f32, s32, s32, f64, bf16, f16});
  // Integers need no extra instructions to stay exact, so one generator's ops feed the next one's
  // directly.
  if (theme_ != no_theme && one_in(2)) usual_element_ = s32;
}

Ints Random::shuffled(Ints list) {
  for (size_t i = list.size(); i > 1; --i) std::swap(list[i - 1], list[below(i)]);
  return list;
}

Ints Random::subset(int count) {
  Ints list;
  for (int i = 0; i < count; ++i) {
    if (one_in(2)) list.push_back(i);
  }
  return list;
}

ElementType Random::element() { return one_in(4) ? any_element() : usual_element_; }

ElementType Random::any_element() {
  for (;;) {
    const TypeInfo& type = all_types()[below(all_types().size())];
    // The generators count on small whole numbers being exact.
    const bool has_few_values = type.bits < 4 || (is_float(type.type) && type.bits < 8);
    if (!has_few_values && type.signs == Signs::both) return type.type;
  }
}

Ints Random::dims() {
  if (size_ == Size::long_rows) {
    const int64_t length = among({1031, 4096, 4099, 8191, 16'384, 16'411, 20'011, 32'771});
    const int64_t count = between(2, 3);
    return among<Ints>({{length}, {count, length}, {length, count}, {1, length, 1}});
  }
  if (size_ == Size::large) {
    const int64_t height = among({2, 8, 16, 24, 40, 64, 128, 131});
    const int64_t width = between(17'000, 36'000) / height;
    const int64_t inner = among({4, 16, 17, 32});
    return among<Ints>({{height, width},
                        {height, width / 16 * 16},
                        {height, width / inner, inner},
                        {height, inner, width / inner},
                        {width / 8 * 8, height},
                        {height * width},
                        {136, 136}});
  }
  Ints list(among({0, 1, 1, 2, 2, 2, 2, 3, 3, 4}));
  for (int64_t& size : list) {
    size = size_ == Size::prime    ? among({2, 3, 5, 7, 11, 13, 17, 31, 37, 67, 127, 257, 521})
           : size_ == Size::ragged ? among({1, 2, 3, 4, 6, 8, 12, 15, 16, 17, 24, 33, 48, 64, 70})
                                   : between(1, 6);
    if (size_ == Size::hollow && one_in(4)) size = 0;
  }
  if (list.size() > 1 && one_in(4)) list.back() = list[list.size() - 2];
  return product(list) > most_elements_ / 2 ? dims() : list;
}

Scope Scope::callee(bool alike) {
  Scope inner(rng);
  inner.computation.name = rng.new_name();
  inner.depth = depth + 1;
  inner.in_lockstep = in_lockstep && alike;
  return inner;
}

int Scope::add(Line line) {
  computation.lines.push_back(std::move(line));
  return static_cast<int>(computation.lines.size()) - 1;
}

Value Scope::add(const ArrayType& type, std::string op, const Values& operands, double bound,
                 std::string attributes, std::string callees) {
  return {type,
          add({to_string(type), std::move(op), ids(operands), std::move(attributes),
               std::move(callees)}),
          type.element == pred ? 1 : bound};
}

Values Scope::add_tuple(Values elements, std::string op, std::vector<int> operands,
                        std::string attributes, std::string callees) {
  const int whole = add({tuple_type(elements), std::move(op), std::move(operands),
                         std::move(attributes), std::move(callees)});
  for (int index = 0; Value & element : elements) {
    element.id =
        add({to_string(element), "get-tuple-element", {whole}, fmt::format("index={}", index++)});
  }
  return elements;
}

void Scope::offer(Value value) {
  if (value.elements() > rng.most_elements() || value.rank() > 5) return;
  value.bound = std::max<double>(value.bound, testing::kLargestSample);
  computation.lines[value.id].bound = value.bound;
  available.push_back(std::move(value));
}

void Scope::add_result(const Value& value) {
  if (depth == 0) computation.results.push_back(value.id);
}

Value Scope::pick() {
  const int64_t back = rng.among<int64_t>({1, 1, 2, 4, std::ssize(available)});
  return available[available.size() - 1 - rng.below(std::min(back, std::ssize(available)))];
}

Value Scope::like(const ArrayType& type) {
  for (int tries = rng.one_in(5) && depth == 0 ? 0 : 6; tries > 0; --tries) {
    const Value x = available[rng.below(available.size())];
    if (x.dims == type.dims) return convert(x, type.element);
    if (x.elements() == type.elements()) return convert(reshape(x, type.dims), type.element);
    Ints mapped;
    for (int d = 0; d < type.rank() && mapped.size() < x.dims.size(); ++d) {
      if (type.dims[d] == x.dims[mapped.size()]) mapped.push_back(d);
    }
    if (mapped.size() == x.dims.size()) {
      return broadcast(convert(x, type.element), type.dims, mapped);
    }
    if (x.elements() > type.elements() && tries <= 2) {
      const int64_t start = rng.between(0, x.elements() - type.elements());
      const Value run =
          add({x.element, {type.elements()}}, "slice", {reshape(x, {x.elements()})}, x.bound,
              fmt::format("slice={{[{}:{}]}}", start, start + type.elements()));
      return convert(reshape(run, type.dims), type.element);
    }
  }
  return fresh(type);
}

Value Scope::fresh(const ArrayType& type) {
  if (depth == 0 && !rng.one_in(8)) return add(type, "parameter", {}, testing::kLargestSample);
  if (type.rank() == 0 || rng.one_in(4)) return splat(type, rng.between(0, 1));
  const int64_t dim = rng.below(type.rank());
  if (rng.one_in(2) || type.dims[dim] > 20) {
    return convert(iota({s32, type.dims}, dim), type.element);
  }
  Ints numbers(type.dims[dim]);
  for (int64_t& number : numbers) number = rng.between(-3, 3);
  const Value row = add({s32, {type.dims[dim]}}, "constant(" + braced(numbers) + ")", {}, 3);
  return broadcast(convert(row, type.element), type.dims, {dim});
}

Value Scope::indices(const ArrayType& type, int64_t size) {
  if (type.rank() == 0 && rng.one_in(3)) {
    return splat(type, rng.between(is_signed(type.element) ? -1 : 0, std::min<int64_t>(size, 99)));
  }
  Value x = fit(like(type), kSmall);
  if (size < 6 || rng.one_in(3)) return x;
  const Value step = splat(type, std::min<int64_t>(size / 5, 99));
  return binary("multiply", binary("add", x, splat(type, 2)), step);
}

Value Scope::splat(const ArrayType& type, const std::string& number, double bound) {
  const std::string text = is_complex(type.element) ? "(" + number + ", 0)" : number;
  const Value scalar = add({type.element, {}}, "constant(" + text + ")", {}, bound);
  return type.rank() == 0 ? scalar : broadcast(scalar, type.dims, {});
}

Value Scope::splat(const ArrayType& type, int64_t number) {
  if (type.element == pred) return splat(type, number != 0 ? "true" : "false");
  return splat(type, std::to_string(number), static_cast<double>(std::abs(number)));
}

Value Scope::iota(const ArrayType& type, int64_t dim) {
  return add(type, "iota", {}, static_cast<double>(type.dims[dim]),
             fmt::format("iota_dimension={}", dim));
}

Value Scope::binary(std::string op, const Value& x, const Value& y, double bound) {
  return add(x, std::move(op), {x, y}, is_inexact(x.element) ? bound : kAny);
}

Value Scope::reshape(const Value& x, const Ints& dims) {
  return replaceable(add({x.element, dims}, "reshape", {x}, x.bound));
}

Value Scope::broadcast(const Value& x, const Ints& dims, const Ints& mapped) {
  return add({x.element, dims}, "broadcast", {x}, x.bound, "dimensions=" + braced(mapped));
}

Value Scope::replaceable(Value x) {
  if (x.bound >= testing::kLargestSample) computation.lines[x.id].bound = x.bound;
  return x;
}

Value Scope::cast(const Value& x, ElementType to, double bound) {
  return x.element == to ? Value{x, x.id, bound}
                         : replaceable(add({to, x.dims}, "convert", {x}, bound));
}

Value Scope::convert(Value x, ElementType to) {
  if (x.element == to) return x;
  if (is_complex(x.element) && !is_complex(to)) {
    x = add({component_type(x.element), x.dims}, rng.among({"real", "imag"}), {x}, x.bound);
  }
  x = fit(x, exact_limit(to));
  const bool wraps = is_integer(to) && (x.bound >= std::ldexp(1, info(to).bits - 1) ||
                                        (is_unsigned(to) && is_signed(x.element)));
  return cast(x, to, wraps ? kAny : x.bound);
}

Value Scope::fit(const Value& x, double limit) {
  if (x.bound <= limit || x.element == pred) return x;
  const int64_t most = limit >= 4 ? 4 : limit >= 2 ? 2 : 1;
  const auto bound = static_cast<double>(most);
  if (is_float(x.element) && rng.one_in(3)) {
    const ArrayType ends = rng.one_in(2) ? ArrayType{x.element, {}} : ArrayType(x);
    return add(x, "clamp", {splat(ends, -most), x, splat(ends, most)}, bound);
  }
  const Value whole = is_integer(x.element) ? x : convert(x, s32);
  if (is_unsigned(x.element)) return add(x, "and", {x, splat(x, most == 4 ? 3 : 1)}, bound);
  const Value low_bits = binary("and", whole, splat(whole, 2 * most - 1));
  return cast(binary("subtract", low_bits, splat(whole, most)), x.element, bound);
}

Value Scope::without_negative_zeros(const Value& x) {
  return is_float(x.element) ? binary("add", x, splat(x, 0), x.bound) : x;
}

Value Scope::summable(Value x, double terms) {
  if (!is_inexact(x.element)) return {x, x.id, kAny};
  if (exact_limit(x.element) < 2 * terms) x = convert(x, is_complex(x.element) ? c128 : f32);
  return fit(x, exact_limit(x.element) / std::max(terms, 1.0));
}

}  // namespace hlod::fuzz
