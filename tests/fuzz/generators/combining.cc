// Generators for the ops that combine elements: reductions, windows, sorts and maps.
#include "tests/fuzz/window.h"

namespace hlod::fuzz {
namespace {

/// This bounds the reference evaluator's work on the windows of one instruction.
constexpr int64_t kMostTaps = 300'000;

/// A way to combine `terms` elements of `x` whose outcome does not depend on their order.
struct Fold {
  std::string op;
  Value x, start;
  double bound;
};

Fold fold_of(Scope& s, Value x, int64_t terms) {
  const ArrayType scalar{x.element, {}};
  if (x.element == pred) {
    const bool all = s.rng.one_in(3);
    return {all ? "and" : s.rng.among({"or", "xor"}), x, s.splat(scalar, all ? 1 : 0), 1};
  }
  if (is_integer(x.element) && s.rng.one_in(5)) {
    if (s.rng.one_in(2)) return {s.rng.among({"or", "xor"}), x, s.splat(scalar, 0), kAny};
    return {"multiply", s.binary("or", x, s.splat(x, 1)), s.splat(scalar, 1), kAny};
  }
  // An initial value that is not the op's identity may be applied any number of times, or not at
  // all if there is only one term.
  if (!is_complex(x.element) && terms != 1 && s.rng.one_in(3)) {
    const Value start = s.like(scalar);
    return {s.rng.among({"maximum", "minimum"}), x, start, std::max(x.bound, start.bound)};
  }
  const auto count = static_cast<double>(std::max<int64_t>(terms, 1));
  x = s.summable(x, count);
  return {"add", x, s.splat({x.element, {}}, 0), x.bound * count};
}

Ints dims_to_reduce(Random& rng, int rank) {
  return rank > 0 && rng.one_in(2) ? Ints{rank - 1} : rng.subset(rank);
}

Value reduced(Scope& s, const Value& x, const Ints& dims) {
  const Fold fold = fold_of(s, x, product(picked(x.dims, dims)));
  const Callee combine = combiner(s.rng, fold.x.element, fold.op);
  return s.add({fold.x.element, picked(x.dims, other_dims(x.rank(), dims))}, "reduce",
               {fold.x, fold.start}, fold.bound,
               fmt::format("dimensions={}, to_apply={}", braced(dims), combine.name), combine.text);
}

void reduce(Scope& s, Value x) { s.offer(reduced(s, x, dims_to_reduce(s.rng, x.rank()))); }

/// Adds a sum of narrow floats that is right only if it is accumulated in f32.
void wide_sum(Scope& s, Value x) {
  const Ints dims = dims_to_reduce(s.rng, x.rank());
  const auto terms = static_cast<double>(std::max<int64_t>(product(picked(x.dims, dims)), 1));
  const ElementType narrow = terms < wide_sum_limit(f16) && s.rng.one_in(2) ? f16 : bf16;
  x = s.fit(s.convert(x, narrow), wide_sum_limit(narrow) / terms);
  // Terms of one sign soon add up to more than the narrow type can count.
  x = s.add(x, "abs", {x}, x.bound);
  const ElementType result = s.rng.one_in(4) ? f32 : narrow;
  const Callee add = combiner(s.rng, result, "add");
  s.offer(s.add({result, picked(x.dims, other_dims(x.rank(), dims))}, "reduce",
                {x, s.splat({result, {}}, 0)}, kRoundedUp * x.bound * terms,
                fmt::format("dimensions={}, to_apply={}", braced(dims), add.name), add.text));
}

/// Adds a reduction whose result is broadcast back, as in a softmax or a normalisation.
void reduce_and_spread(Scope& s, Value x) {
  if (x.element == pred) return;
  const Ints dims = dims_to_reduce(s.rng, x.rank());
  Value total = reduced(s, x, dims);
  if (s.rng.one_in(3)) s.offer(total);
  const double half = exact_limit(total.element) / 2;
  total = s.fit(total, half);
  x = s.fit(s.convert(x, total.element), half);
  s.offer(s.binary("subtract", x, s.broadcast(total, x.dims, other_dims(x.rank(), dims)),
                   x.bound + total.bound));
}

/// Which elements a reduction combines: those along some dimensions, or those in each window.
struct Reduction {
  std::string op, attribute;
  Ints result_dims;
  int64_t terms;
};

Reduction along(const Value& x, const Ints& dims) {
  return {"reduce", "dimensions=" + braced(dims), picked(x.dims, other_dims(x.rank(), dims)),
          product(picked(x.dims, dims))};
}

/// Picks the windows of a running total along one dimension, or windows of any kind.
Reduction in_windows(Random& rng, const Value& x) {
  Window window;
  const int64_t cumulative = rng.one_in(4) ? rng.below(x.rank()) : -1;
  for (int d = 0; d < x.rank(); ++d) {
    const int64_t size = x.dims[d];
    if (d == cumulative && size > 0 && size * x.elements() < kMostTaps) {
      const int64_t low = rng.one_in(2) ? size - 1 : 0;
      window.add(size, size, 1, low, size - 1 - low);
    } else if (cumulative < 0 && rng.one_in(2)) {
      window.add_any(rng, size, Window::Kind::dilated);
    } else {
      window.add(size, 1);
    }
  }
  if (window.taps() > kMostTaps) return in_windows(rng, x);
  return {"reduce-window", window.text(), window.places, product(window.sizes)};
}

void offer_reduced_pair(Scope& s, const Values& operands, const Reduction& reduction,
                        double first_bound, double second_bound, const std::string& body) {
  const Value &x = operands[0], &y = operands[1];
  const Ints& kept = reduction.result_dims;
  const Callee combine = pair_combiner(s.rng, x.element, y.element, body);
  const Values results = s.add_tuple(
      {{{x.element, kept}, 0, first_bound}, {{y.element, kept}, 0, second_bound}}, reduction.op,
      ids(operands), reduction.attribute + ", to_apply=" + combine.name, combine.text);
  for (const Value& result : results) s.offer(result);
}

void reduce_two(Scope& s, Value x) {
  const Reduction reduction = x.rank() > 0 && s.rng.one_in(3)
                                  ? in_windows(s.rng, x)
                                  : along(x, dims_to_reduce(s.rng, x.rank()));
  const int64_t terms = reduction.terms;
  const Fold a = fold_of(s, x, terms), b = fold_of(s, s.like({s.rng.element(), x.dims}), terms);
  offer_reduced_pair(s, {a.x, b.x, a.start, b.start}, reduction, a.bound, b.bound,
                     fmt::format("  c = {}[] {}(a, b)\n  k = {}[] {}(i, j)\n",
                                 info(a.x.element).name, a.op, info(b.x.element).name, b.op));
}

void argmax(Scope& s, Value x) {
  if (x.rank() == 0 || is_complex(x.element)) return;
  const Ints dims = {s.rng.below(x.rank())};
  if (x.dims[dims[0]] == 1) return;
  offer_reduced_pair(
      s, {x, s.iota({s32, x.dims}, dims[0]), s.splat({x.element, {}}, 0), s.splat({s32, {}}, 0)},
      along(x, dims), x.bound, static_cast<double>(x.dims[dims[0]]),
      fmt::format("  more = pred[] compare(a, b), direction=GT\n"
                  "  same = pred[] compare(a, b), direction=EQ\n"
                  "  sooner = pred[] compare(i, j), direction=LT\n"
                  "  tie = pred[] and(same, sooner)\n  wins = pred[] or(more, tie)\n"
                  "  c = {}[] select(wins, a, b)\n  k = s32[] select(wins, i, j)\n",
                  info(x.element).name));
}

/// Makes a comparator that takes two elements of each array, and compares those of the first.
Callee comparator(Random& rng, const Values& arrays, const std::string& direction) {
  const std::string name = rng.new_name();
  std::string parameters;
  for (size_t i = 0; i < 2 * arrays.size(); ++i) {
    parameters +=
        fmt::format("  p{0} = {1}[] parameter({0})\n", i, info(arrays[i / 2].element).name);
  }
  return {name, fmt::format("{} {{\n{}  ROOT r = pred[] compare(p0, p1), direction={}\n}}\n", name,
                            parameters, direction)};
}

void reduce_window(Scope& s, Value x) {
  if (x.rank() == 0) return;
  const Reduction windows = in_windows(s.rng, x);
  Fold fold = fold_of(s, x, windows.terms);
  if (fold.op == "add" && is_integer(x.element) && s.rng.one_in(2)) {
    fold.start = s.like(fold.start);  // It counts once, however much padding a window covers.
  }
  const Callee combine = combiner(s.rng, fold.x.element, fold.op);
  s.offer(s.add({fold.x.element, windows.result_dims}, windows.op, {fold.x, fold.start}, fold.bound,
                windows.attribute + ", to_apply=" + combine.name, combine.text));
}

void select_and_scatter(Scope& s, Value x) {
  if (x.rank() == 0 || x.element == pred || is_complex(x.element)) return;
  Window window;
  for (const int64_t size : x.dims) window.add_any(s.rng, size, Window::Kind::plain);
  if (window.taps() > kMostTaps) return;
  const auto terms = static_cast<double>(product(window.sizes));
  x = s.summable(x, terms);
  const Value source = s.summable(s.like({x.element, window.places}), terms);
  const Callee select = comparator(s.rng, {x}, "GE"), add = combiner(s.rng, x.element, "add");
  s.offer(s.add(x, "select-and-scatter", {x, source, s.splat({x.element, {}}, 0)},
                source.bound * terms,
                fmt::format("{}, select={}, scatter={}", window.text(), select.name, add.name),
                select.text + add.text));
}

void sort(Scope& s, Value x) {
  if (x.rank() == 0 || is_complex(x.element)) return;
  const bool is_total = is_float(x.element) && s.rng.one_in(2);
  Values arrays = {is_total ? s.without_negative_zeros(x) : x};
  while (s.rng.one_in(2)) arrays.push_back(s.like({s.rng.element(), x.dims}));
  const std::string direction = s.rng.among({"LT", "GT"});
  const Callee before =
      comparator(s.rng, arrays, direction + (is_total ? ", type=TOTALORDER" : ""));
  const std::string attributes = fmt::format("dimensions={{{}}}, is_stable=true, to_apply={}",
                                             s.rng.below(x.rank()), before.name);
  if (arrays.size() == 1)
    return s.offer(s.add(x, "sort", arrays, x.bound, attributes, before.text));
  for (const Value& sorted : s.add_tuple(arrays, "sort", ids(arrays), attributes, before.text)) {
    s.offer(sorted);
  }
}

void topk(Scope& s, Value x) {
  if (x.rank() == 0 || is_complex(x.element)) return;
  x = s.without_negative_zeros(x);
  Value top = x;
  top.dims.back() = s.rng.between(0, std::min<int64_t>(x.dims.back(), s.rng.among({3, 9, 99})));
  const std::string attributes = fmt::format("k={}, largest={}", top.dims.back(), !s.rng.one_in(4));
  for (const Value& result : s.add_tuple({top, {{s32, top.dims}}}, "topk", {x.id}, attributes)) {
    s.offer(result);
  }
}

/// Adds a sort and a slice of its first few elements, which is how JAX may write a top-k.
void start_of_sort(Scope& s, Value x) {
  if (x.rank() == 0 || x.dims.back() == 0 || is_complex(x.element)) return;
  const Values arrays = {s.without_negative_zeros(x), s.iota({s32, x.dims}, x.rank() - 1)};
  const std::string direction = s.rng.among({"LT", "GT"});
  const Callee before =
      comparator(s.rng, arrays, direction + (is_float(x.element) ? ", type=TOTALORDER" : ""));
  Ints dims = x.dims;
  dims.back() = s.rng.between(1, std::min<int64_t>(dims.back(), 5));
  std::string ranges;
  for (const int64_t size : dims)
    ranges += fmt::format("{}[0:{}]", ranges.empty() ? "" : ", ", size);
  const std::string attributes =
      fmt::format("dimensions={{{}}}, is_stable=true, to_apply={}", x.rank() - 1, before.name);
  for (const Value& sorted : s.add_tuple(arrays, "sort", ids(arrays), attributes, before.text)) {
    s.offer(
        s.add({sorted.element, dims}, "slice", {sorted}, sorted.bound, "slice={" + ranges + "}"));
  }
}

/// Adds a map that takes the smaller of each pair of elements, by an op or by a branch.
void map(Scope& s, Value x) {
  if (is_complex(x.element)) return;
  const Value y = s.like(x);
  const std::string name = s.rng.new_name();
  const std::string root = s.rng.one_in(2)
                               ? "select(less, a, b)"
                               : fmt::format(
                                     "conditional(less, a, b), true_computation={0}_same, "
                                     "false_computation={0}_same",
                                     name);
  s.offer(
      s.add(x, "map", {x, y}, std::max(x.bound, y.bound),
            fmt::format("dimensions={}, to_apply={}", braced(counting(x.rank())), name),
            fmt::format("{0}_same {{\n  ROOT a = {1}[] parameter(0)\n}}\n"
                        "{0} {{\n  a = {1}[] parameter(0)\n  b = {1}[] parameter(1)\n"
                        "  less = pred[] compare(a, b), direction=LT\n  ROOT r = {1}[] {2}\n}}\n",
                        name, info(x.element).name, root)));
}

/// Adds a reduction or a product of an array that holds some NaNs and infinities. The order of its
/// terms cannot change the outcome. Later generators could not use the value, so it becomes a
/// result of the module.
void combine_specials(Scope& s, Value x) {
  constexpr Generator kReductions[] = {{reduce, 1}, {reduce_window, 1}};
  if (!is_float(x.element) || info(x.element).bits < 16) x = s.convert(x, f32);
  x = s.fit(x, 4);
  const size_t first_line = s.computation.lines.size();
  const Value places = s.reshape(s.iota({s32, {x.elements()}}, 0), x.dims);
  for (int64_t count = s.rng.between(1, 3); count > 0; --count) {
    const Value place = s.splat(places, s.rng.between(0, x.elements()));
    const Value is_there = s.add({pred, x.dims}, "compare", {places, place}, 1, "direction=EQ");
    const Value special = s.splat(x, s.rng.among({"nan", "inf", "-inf"}));
    x = s.add(x, "select", {is_there, special, x}, x.bound);
  }
  const size_t offered = s.available.size();
  run_generator(s, x,
                s.rng.one_in(3) ? product_generators() : std::span<const Generator>(kReductions));
  for (; s.available.size() > offered; s.available.pop_back()) s.add_result(s.available.back());
  for (Line& line : std::span(s.computation.lines).subspan(first_line)) line.bound.reset();
}

constexpr Generator kCombiningGenerators[] = {
    {reduce, 10, views | rows | spmd},
    {reduce_and_spread, 14, rows | state},
    {reduce_two, 4, rows},
    {argmax, 2, rows},
    {wide_sum, 3, rows},
    {reduce_window, 8},
    {select_and_scatter, 3},
    {sort, 3, rows | state},
    {topk, 2},
    {start_of_sort, 1},
    {combine_specials, 4},
    {map, 1},
};

}  // namespace

std::span<const Generator> combining_generators() { return kCombiningGenerators; }

}  // namespace hlod::fuzz
