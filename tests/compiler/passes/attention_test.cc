// Attention: its kernels, its form in plain ops, and the pass that finds it.

#include <fmt/format.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "compiler/ir/canonical.h"
#include "compiler/pipeline.h"
#include "compiler/read/read.h"
#include "runtime/cpu/thread_pool.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

using reference::Real;

/// Gives an element of a mask, from the positions of the query and of the key.
using Pattern = double (*)(int64_t, int64_t);

struct Call {
  int64_t batch = 1, queries = 1, keys = 1, heads = 1, group = 1, depth = 16, width = 16;
  std::string type = "f32";
  bool is_causal = false, zeroes_empty_rows = true;
  Pattern bias = [](int64_t, int64_t) { return 0.0; };
  Pattern mask = [](int64_t, int64_t) { return 1.0; };
  double fill = -1e9;
};

/// The keys and values come as views. The backward call takes the forward call's results.
std::string attention_module(const Call& c, bool with_gradients) {
  const std::string forward = R"(HloModule m
sum {{ a = {w}[] parameter(0)  b = {w}[] parameter(1)  r = {w}[] add(a, b) }}
ENTRY e {{
  q = {t}[{rows},{d}] parameter(0)
  k0 = {t}[{b},{h},{s},{d}] parameter(1)
  v0 = {t}[{b},{s},{h},{e}] parameter(2)
  bias0 = {w}[{l},{s}] parameter(3)
  mask0 = pred[{l},{s}] parameter(4)
  g = {t}[{rows},{e}] parameter(5)
  k = {t}[{b},{s},{h},{d}] transpose(k0), dimensions={{0,2,1,3}}
  v = {t}[{b},{s},{h},{e}] reverse(v0), dimensions={{0,2}}
  bias = {w}[{rows},{s}] broadcast(bias0), dimensions={{1,4}}
  mask = pred[{rows},{s}] broadcast(mask0), dimensions={{1,4}}
  scale = {w}[] constant(0.2)  fill = {w}[] constant({fill})
  all = ({w}[{rows},{e}], {w}[{rows}], {w}[{rows}]) custom-call(q, k, v, scale, bias, mask, fill),
      custom_call_target="hlod.Attention", backend_config="{causal:d},{zeroes:d}"
  y = {w}[{rows},{e}] get-tuple-element(all), index=0
)";
  const std::string backward = R"(
  peak = {w}[{rows}] get-tuple-element(all), index=1
  total = {w}[{rows}] get-tuple-element(all), index=2
  log = {w}[{rows}] log(total)  log_total = {w}[{rows}] add(peak, log)
  wide = {w}[{rows},{e}] convert(g)  terms = {w}[{rows},{e}] multiply(wide, y)
  zero = {w}[] constant(0)  along = {w}[{rows}] reduce(terms, zero), dimensions={{4}}, to_apply=sum
  r = ({w}[{rows},{d}], {w}[{b},{s},{h},{d}], {w}[{b},{s},{h},{e}])
      custom-call(q, k, v, scale, bias, mask, fill, g, log_total, along),
      custom_call_target="hlod.AttentionBackward", backend_config="{causal:d},{zeroes:d}"
)";
  using fmt::arg;
  const std::string rows = fmt::format("{},{},{},{}", c.batch, c.queries, c.heads, c.group);
  return fmt::format(fmt::runtime(forward + (with_gradients ? backward : "") + "}}"),
                     arg("rows", rows), arg("t", c.type), arg("w", c.type == "f64" ? "f64" : "f32"),
                     arg("b", c.batch), arg("l", c.queries), arg("s", c.keys), arg("h", c.heads),
                     arg("d", c.depth), arg("e", c.width), arg("fill", c.fill),
                     arg("causal", c.is_causal), arg("zeroes", c.zeroes_empty_rows));
}

Arrays random_inputs(const std::string& text) {
  const hlo::Module module = hlo::read_module(text);
  std::mt19937 random;
  Arrays inputs;
  for (const hlo::Id id : module.entry().parameters) {
    Array& x = inputs.emplace_back(reference::zeros(*module.entry()[id].shape));
    for (int64_t i = 0, count = x.type.elements(); i < count; ++i) {
      const Real value = Real(random() % 2048) / 1024 - 1;
      x.set(i, x.type.element == ElementType::pred ? reference::predicate(value > 0)
                                                   : reference::rounded(x.type.element, value));
    }
  }
  return inputs;
}

Arrays inputs_of(const Call& c) {
  Arrays inputs = random_inputs(attention_module(c, false));
  inputs[3] = reference::tabulate(inputs[3].type, [&](const Ints& at) {
    return reference::rounded(inputs[3].type.element, Real(c.bias(at[0], at[1])));
  });
  inputs[4] = reference::tabulate(
      inputs[4].type, [&](const Ints& at) { return reference::predicate(c.mask(at[0], at[1])); });
  return inputs;
}

/// The kernels are the same at every level, so each target is tried once.
void check_results(const std::string& module, const Arrays& inputs) {
  Arrays expected = reference_results(module, inputs);
  for (Array& x : expected) x.accuracy = reference::Accuracy::per_array;
  for (const compiler::Options& options : configurations()) {
    if (options.level != Level::o2) continue;
    CAPTURE(label(options));
    CHECK(difference(run(compile(module, options), inputs), expected, Zeros::alike) == "");
  }
}

void check_both_ways(const Call& c, const Arrays& inputs) {
  for (const bool with_gradients : {false, true}) {
    CAPTURE(with_gradients);
    check_results(attention_module(c, with_gradients), inputs);
  }
}

double later_keys(int64_t query, int64_t key) { return key > query ? -HUGE_VAL : 0; }
double outside_a_window(int64_t query, int64_t key) {
  return key > query || key < query - 20 ? -FLT_MAX : 0;
}
double in_a_window(int64_t query, int64_t key) { return outside_a_window(query, key) == 0; }
double by_distance(int64_t query, int64_t key) { return -0.1 * std::abs(query - key); }
double beyond_a_thousand(int64_t query, int64_t key) { return key > 1000 + 9 * query; }
double from_the_second_query(int64_t query, int64_t) { return query > 0; }

plan::Plan attention_plan(const std::string& module) {
  compiler::CompileState state{{Level::o1, CpuTarget{Isa::avx2}}, hlo::read_module(module)};
  hlo::canonicalize(state.module);
  compiler::run_pipeline(state, *compiler::make_backend(state.options));
  return std::move(state.plan);
}

bool calls_attention(const plan::Plan& plan) {
  return std::ranges::any_of(plan.kernels, [](auto& x) { return x.spec.has_attention(); });
}

TEST_CASE("attention takes any sizes, types and masks") {
  // clang-format off
  const Call calls[] = {
      {},
      {.batch = 2, .queries = 37, .keys = 70, .heads = 2, .group = 3, .depth = 7, .width = 21},
      {.queries = 150, .keys = 135, .depth = 40, .width = 72, .is_causal = true},
      {.queries = 100, .keys = 150, .group = 3, .type = "bf16", .is_causal = true},
      {.queries = 30, .keys = 67, .depth = 19, .type = "f16", .bias = by_distance},
      {.queries = 200, .keys = 200, .bias = later_keys},
      {.queries = 200, .keys = 200, .bias = outside_a_window},
      {.queries = 200, .keys = 200, .bias = by_distance, .mask = in_a_window},
      {.queries = 70, .keys = 130, .mask = from_the_second_query, .fill = 0.5},
      {.batch = 2, .keys = 131, .heads = 2, .depth = 72, .width = 33},
      {.queries = 3, .keys = 70, .group = 3, .type = "bf16", .is_causal = true},
      {.queries = 2, .keys = 70, .group = 2, .type = "f16", .bias = by_distance, .mask = in_a_window},
      {.keys = 3100, .group = 2, .depth = 4, .width = 4},
      {.queries = 14, .keys = 2100, .depth = 4, .width = 4, .bias = later_keys},
      {.queries = 14, .keys = 1200, .depth = 4, .width = 4, .mask = beyond_a_thousand},
      {.queries = 9, .keys = 11, .heads = 2, .group = 2, .type = "f64", .is_causal = true},
      {.queries = 30, .keys = 30, .type = "f64", .bias = by_distance, .mask = in_a_window},
      {.queries = 3, .keys = 5, .depth = 0},
      {.queries = 3, .keys = 0},
  };
  // clang-format on
  const size_t number = GENERATE_COPY(range(size_t{0}, std::size(calls)));
  CAPTURE(number);
  check_both_ways(calls[number], inputs_of(calls[number]));
}

TEST_CASE("a call whose operands do not fit together is refused") {
  const auto [from, to, message] = GENERATE(table<std::string, std::string, std::string>({
      {"(q, k, v,", "(k, k, v,", "must have rank 5"},
      {"(q, k, v,", "(q, v, v,", "operand 1 should be f32[1,5,1,16]"},
      {"bias, mask, fill)", "bias, bias, fill)", "operand 5 should be pred"},
      {"v, scale, bias", "v, mask, bias", "the scale must be f32 or f64"},
      {"g, log_total", "q, log_total", "operand 7 should be f32[1,1,1,1,8]"},
  }));
  std::string module = attention_module({.keys = 5, .width = 8}, true);
  module.replace(module.find(from), from.size(), to);
  CHECK_THROWS_WITH(compile(module), ContainsSubstring(message));
}

TEST_CASE("a row that is wholly hidden gives zeros, NaN or the mean of the values") {
  const auto [queries, keys] = GENERATE(table<int, int>({{2, 70}, {70, 130}, {2, 2100}}));
  const auto [fill, zeroes] =
      GENERATE(table<double, bool>({{-HUGE_VAL, true}, {-HUGE_VAL, false}, {-FLT_MAX, true}}));
  CAPTURE(queries, keys, fill, zeroes);
  const Call c{.queries = queries,
               .keys = keys,
               .zeroes_empty_rows = zeroes,
               .mask = from_the_second_query,
               .fill = fill};
  check_results(attention_module(c, false), inputs_of(c));
}

TEST_CASE("a block is not skipped if it holds a NaN or an infinity") {
  const auto operand = GENERATE(0, 1, 2, 5);
  const auto value = GENERATE(Real(NAN), Real(HUGE_VAL));
  const auto selects = GENERATE(false, true);
  CAPTURE(operand, value, selects);
  Call c{.queries = 130, .keys = 130, .depth = 4, .width = 4};
  selects ? c.mask = in_a_window : c.bias = later_keys;
  Arrays inputs = inputs_of(c);
  // The last key is hidden from all but the last query, and most keys are hidden from the first.
  Array& x = inputs[operand];
  x.set(operand == 1 || operand == 2 ? x.type.elements() - 1 : 0,
        reference::rounded(ElementType::f32, value));
  check_both_ways(c, inputs);
}

TEST_CASE("a finite bias does not hide a key whose product is larger") {
  const Call c{.queries = 20, .keys = 130, .depth = 1, .bias = [](int64_t, int64_t key) {
                 return key < 64 ? 0.0 : -1e4;
               }};
  Arrays inputs = inputs_of(c);
  inputs[1].set(100, reference::rounded(ElementType::f32, Real(1e30)));
  check_results(attention_module(c, false), inputs);
}

TEST_CASE("attention gives the same bits on any number of threads") {
  const Call c = GENERATE(Call{.queries = 330, .keys = 600, .bias = outside_a_window},
                          Call{.queries = 300, .keys = 300, .group = 2, .is_causal = true},
                          Call{.keys = 5000, .heads = 2});
  const Arrays inputs = inputs_of(c);
  for (const bool with_gradients : {false, true}) {
    std::vector<Arrays> results;
    for (const int threads : {1, 2, 7}) {
      with_threads({threads}, [&] {
        results.push_back(run(compile(attention_module(c, with_gradients)), inputs));
      });
      CHECK(difference(results.back(), results.front()) == "");
    }
  }
}

TEST_CASE("a cache of keys is neither widened nor repeated in memory") {
  const std::string module = R"(HloModule m ENTRY e {
    q = f32[1,1,6,1,32] parameter(0)  cache = bf16[2,500,32] parameter(1)
    wide = f32[2,500,32] convert(cache)
    repeated = f32[2,3,500,32] broadcast(wide), dimensions={0,2,3}
    heads = f32[1,6,500,32] reshape(repeated)
    k = f32[1,500,6,32] transpose(heads), dimensions={0,2,1,3}
    one = f32[] constant(1)  bias = f32[1,1,6,1,500] broadcast(one)
    yes = pred[] constant(true)  mask = pred[1,1,6,1,500] broadcast(yes)
    r = (f32[1,1,6,1,32], f32[1,1,6,1], f32[1,1,6,1]) custom-call(q, k, k, one, bias, mask, one),
        custom_call_target="hlod.Attention", backend_config="0,0" })";
  CHECK(attention_plan(module).scratch_bytes < 4096);
  check_results(module, random_inputs(module));
}

/// As JAX writes it. S is the type of the scores, and `x` is what the softmax takes.
std::string spelled_out(const std::string& scores, const std::string& ending) {
  const std::string peaks = R"(
  peak = f32[2,2,3,20] reduce(x, lowest), dimensions={4}, to_apply=max
  peaks = S broadcast(peak), dimensions={0,1,2,3})";
  std::string text = R"(HloModule m
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }
max { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] maximum(a, b) }
ENTRY e {
  q = f32[2,20,3,2,8] parameter(0)  k = f32[2,33,3,8] parameter(1)  v = f32[2,33,3,9] parameter(2)
  bias = S parameter(3)  visible = pred[20,33] parameter(4)
  mask = pred[2,2,3,20,33] broadcast(visible), dimensions={3,4}
  zero = f32[] constant(0)  lowest = f32[] constant(-inf)  three = f32[] constant(3)
  threes = S broadcast(three)  hidden = S broadcast(lowest)
  qk = f32[2,3,33,20,2] dot(k, q), lhs_batch_dims={0,2}, lhs_contracting_dims={3},
                                   rhs_batch_dims={0,2}, rhs_contracting_dims={4}
  s = S transpose(qk), dimensions={4,0,1,3,2}
  )" + scores + (scores.find("peaks") == std::string::npos ? peaks : "") +
                     R"(
  shifted = S subtract(x, peaks)  powers = S exponential(shifted)
  total = f32[2,2,3,20] reduce(powers, zero), dimensions={4}, to_apply=sum
  totals = S broadcast(total), dimensions={0,1,2,3}
  w = S divide(powers, totals)
  )" + ending + "}";
  for (size_t at = 0; (at = text.find(" S ", at)) != std::string::npos;) {
    text.replace(at + 1, 1, "f32[2,2,3,20,33]");
  }
  return text;
}

TEST_CASE("attention in plain ops is found, unless something else needs its parts") {
  const std::string plain = "x = S copy(s)";
  const std::string last_dot = R"(y = f32[2,3,9,2,20] dot(v, w), lhs_batch_dims={0,2},
      lhs_contracting_dims={1}, rhs_batch_dims={1,2}, rhs_contracting_dims={4} )";
  const std::string with_other_heads = R"(y = f32[2,3,9,2,20] dot(v, w), lhs_batch_dims={0,2},
      lhs_contracting_dims={1}, rhs_batch_dims={0,2}, rhs_contracting_dims={4} )";
  const std::string merged = R"(t = f32[2,3,2,20,33] transpose(w), dimensions={1,2,0,3,4}
      rows = f32[6,40,33] reshape(t)  u = f32[2,3,33,9] transpose(v), dimensions={0,2,1,3}
      values = f32[6,33,9] reshape(u)
      y = f32[6,40,9] dot(rows, values), lhs_batch_dims={0}, lhs_contracting_dims={2},
                                         rhs_batch_dims={0}, rhs_contracting_dims={1})";
  // Under vmap, the peaks are taken before the transpose.
  const std::string early_peaks = plain + R"(
      peak = f32[2,3,20,2] reduce(qk, lowest), dimensions={2}, to_apply=max
      peaks = S broadcast(peak), dimensions=)";
  // clang-format off
  const std::tuple<std::string, std::string, bool> cases[] = {
      {plain, last_dot, true},
      {plain, merged, true},
      {early_peaks + "{1,2,3,0}", last_dot, true},
      {early_peaks + "{0,2,3,1}", last_dot, false},
      {"a = S multiply(threes, s)  b = S add(bias, a)  x = S select(mask, b, hidden)", last_dot, true},
      {"a = S divide(s, threes)  x = S select(mask, threes, a)", merged, true},
      {"a = S add(s, bias)  x = S multiply(a, threes)", last_dot, false},
      {"x = S select(mask, s, bias)", last_dot, false},
      {"x = S divide(threes, bias)", last_dot, false},
      {"x = S tanh(s)", last_dot, false},
      {plain, with_other_heads, false},
      {plain, last_dot + "r = (f32[2,3,9,2,20], f32[2,2,3,20]) tuple(y, total)", false},
  };
  // clang-format on
  for (const auto& [scores, ending, is_found] : cases) {
    CAPTURE(scores, ending);
    const std::string module = spelled_out(scores, ending);
    CHECK(calls_attention(attention_plan(module)) == is_found);
    if (!is_found) continue;
    Arrays inputs = random_inputs(module);
    for (int key = 0; key < 33; ++key) inputs[4].set(key, reference::predicate(false));
    check_results(module, inputs);
  }
}

}  // namespace
}  // namespace hlod::testing
