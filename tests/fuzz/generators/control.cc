// Generators for loops, branches, calls and tuples.

#include "tests/fuzz/nesting.h"

namespace hlod::fuzz {
namespace {

constexpr int kDeepest = 2;

Nesting nesting_of(Scope& s, const Values& values) {
  return {s.rng, static_cast<int>(values.size())};
}

/// Adds an instruction whose result holds arrays like `values`, and takes that result apart.
Values add_nested(Scope& s, const Nesting& nesting, Values values, Line line) {
  line.type = nesting.type(values);
  nesting.unpack(s, s.add(std::move(line)), values);
  return values;
}

void offer_all(Scope& s, std::span<const Value> values) {
  for (const Value& value : values) s.offer(value);
}

/// Adds a parameter to a callee. Shrinking never replaces its arrays, since one may be a loop's
/// counter.
Values receive(Scope& callee, const Nesting& nesting, const Values& like) {
  const Values given = add_nested(callee, nesting, like, {.op = "parameter"});
  callee.available.insert(callee.available.end(), given.begin(), given.end());
  return given;
}

/// Picks some values to pass to a callee. Several have the same type, so that they can swap places.
Values handed_over(Scope& s, const Value& x) {
  Values values = {x};
  for (int64_t more = s.rng.between(0, 3); more > 0; --more) {
    values.push_back(s.rng.one_in(2) ? s.like(x) : s.pick());
  }
  for (Value& value : values) {
    value.bound = is_integer(value.element) ? kAny : std::max(value.bound, kSmall);
  }
  return values;
}

/// Picks a value that can replace `old`: a new one, one that was passed in, or `old` itself.
Value successor(Scope& s, const Value& old) {
  Values candidates;
  for (const Value& value : s.available) {
    if (value.dims == old.dims) candidates.push_back(value);
  }
  const Value next = candidates.empty() || s.rng.one_in(4) ? s.like(old)
                     : s.rng.one_in(2)                     ? candidates.back()
                                       : candidates[s.rng.below(candidates.size())];
  return s.fit(s.convert(next, old.element), old.bound);
}

Values successors(Scope& s, Values values) {
  for (Value& value : values) value = successor(s, value);
  return values;
}

/// Adds a loop whose state ends with a counter and its limit. The counter stays within kSmall.
void loop(Scope& s, Value x) {
  if (s.depth == kDeepest) return;
  const ArrayType counter{s.rng.among({s32, s32, s32, s64, s8, f32}), {}};
  const int64_t step = s.rng.among({1, 1, 1, 2, -1});
  const int64_t start = s.rng.among({0, 0, 0, 1, -2});
  const int64_t limit = start + (step > 0 ? 1 : -1) * s.rng.among({0, 1, 2, 3, 3, 4});
  const bool has_fixed_trips = !s.rng.one_in(4);
  Values state = handed_over(s, x);
  const size_t carried = state.size();
  state.push_back(s.splat(counter, start));
  state.push_back(has_fixed_trips ? s.splat(counter, limit) : s.fit(s.like(counter), 4));
  state[carried].bound = state.back().bound = kSmall;
  const Nesting nesting = nesting_of(s, state);

  Scope condition = s.callee();
  const Values seen = receive(condition, nesting, state);
  const Value end =
      has_fixed_trips && !s.rng.one_in(3) ? condition.splat(counter, limit) : seen.back();
  const bool is_swapped = s.rng.one_in(4);
  const std::string direction =
      std::string((step > 0) != is_swapped ? "direction=L" : "direction=G") +
      s.rng.among({"T", "T", "T", "E"});
  const Values sides = is_swapped ? Values{end, seen[carried]} : Values{seen[carried], end};
  condition.computation.results = {condition.add({pred, {}}, "compare", sides, 1, direction).id};

  Scope body = s.callee(has_fixed_trips);
  Values next = receive(body, nesting, state);
  std::swap(body.available.front(), body.available.back());
  run_generators(body, s.rng.between(0, 5));
  for (Value& value : std::span(next).first(carried)) {
    if (s.rng.one_in(3)) {
      body.available.push_back(value);
      run_generators(body, 1);
    }
    if (!s.rng.one_in(5)) value = successor(body, value);
  }
  next[carried] = body.binary("add", next[carried], body.splat(counter, step));
  body.computation.results = {nesting.pack(body, next)};

  const Values results =
      add_nested(s, nesting, state,
                 {.op = "while",
                  .operands = {nesting.pack(s, state)},
                  .attributes = fmt::format("condition={}, body={}", condition.computation.name,
                                            body.computation.name),
                  .bodies = {condition.computation, body.computation}});
  if (s.rng.one_in(8)) s.offer(results[carried]);
  offer_all(s, std::span(results).first(carried));
}

void branch(Scope& s, Value x) {
  if (s.depth == kDeepest) return;
  const Values results = handed_over(s, x);
  const Nesting returned = nesting_of(s, results);
  const bool is_if = s.rng.one_in(2);
  const ArrayType selector{is_if ? pred : s32, {}};
  const bool is_known = s.rng.one_in(6);
  Line line{
      .op = "conditional",
      .operands = {(is_known ? s.splat(selector, s.rng.between(-1, 2)) : s.like(selector)).id}};
  for (int64_t count = is_if ? 2 : s.rng.between(1, 3); count > 0; --count) {
    const Values given = s.rng.one_in(2) ? results : handed_over(s, x);
    const Nesting passed = nesting_of(s, given);
    line.operands.push_back(passed.pack(s, given));
    Scope callee = s.callee(is_known);
    receive(callee, passed, given);
    run_generators(callee, s.rng.between(0, 3));
    callee.computation.results = {returned.pack(callee, successors(callee, results))};
    const char* key = !is_if ? "" : count == 2 ? "true_computation=" : "false_computation=";
    line.attributes += (line.bodies.empty() ? "" : ", ") + (key + callee.computation.name);
    line.bodies.push_back(callee.computation);
  }
  if (!is_if) line.attributes = "branch_computations={" + line.attributes + "}";
  offer_all(s, add_nested(s, returned, results, line));
}

/// Calls one computation once or twice, as a call or as a fusion.
void call(Scope& s, Value x) {
  if (s.depth == kDeepest) return;
  const Values given = handed_over(s, x);
  Scope callee = s.callee();
  std::vector<Nesting> parameters;
  for (const Value& value : given) {
    receive(callee, parameters.emplace_back(s.rng, 1), {value});
  }
  run_generators(callee, s.rng.between(0, 4));
  Values results = {callee.available.back()};
  while (s.rng.one_in(2)) results.push_back(callee.pick());
  const Nesting returned = nesting_of(s, results);
  callee.computation.results = {returned.pack(callee, results)};

  const bool is_fusion = s.rng.one_in(3);
  const int calls = is_fusion ? 1 : s.rng.among({1, 2});
  for (int made = 0; made < calls; ++made) {
    Line line{
        .op = is_fusion ? "fusion" : "call",
        .attributes = (is_fusion ? "kind=kLoop, calls=" : "to_apply=") + callee.computation.name,
        .bodies = {callee.computation}};
    const Values arguments = made == 0 ? given : successors(s, given);
    for (size_t i = 0; i < arguments.size(); ++i) {
      line.operands.push_back(parameters[i].pack(s, {arguments[i]}));
    }
    offer_all(s, add_nested(s, returned, results, line));
  }
}

/// Passes values through an op that changes none of them.
void pass_through(Scope& s, Value x) {
  const Values values = s.rng.one_in(3) ? Values{x} : handed_over(s, x);
  const Nesting nesting = nesting_of(s, values);
  Line line{
      .op = s.rng.among({"opt-barrier", "opt-barrier", "opt-barrier", "copy", "add-dependency"}),
      .operands = {nesting.pack(s, values)}};
  if (line.op == "add-dependency") line.operands.push_back(s.add({"token[]", "after-all"}));
  offer_all(s, add_nested(s, nesting, values, line));
}

/// Adds the same work on both sides of an opt-barrier, as in a checkpointed gradient.
void recompute(Scope& s, Value x) {
  const Value hidden = s.add(x, "opt-barrier", {x}, x.bound);
  const Random before = s.rng;
  const Values available = s.available;
  run_generator(s, x, arithmetic_generators());
  const Value first = s.available.back();
  s.rng.rewind_to(before);
  s.available = available;
  run_generator(s, hidden, arithmetic_generators());
  s.available.push_back(first);
}

void tuple_parameter(Scope& s, Value x) {
  if (s.depth > 0) return;
  Values values(s.rng.between(1, 3), {x, 0, 0});
  if (s.rng.one_in(2)) values.push_back({{s.rng.element(), s.rng.dims()}, 0, 0});
  offer_all(s, add_nested(s, nesting_of(s, values), values, {.op = "parameter"}));
}

void tuple_result(Scope& s, Value x) {
  if (s.depth > 0) return;
  const Values values = handed_over(s, x);
  s.computation.results.push_back(nesting_of(s, values).pack(s, values));
}

constexpr Generator kControlGenerators[] = {
    {loop, 8, state | spmd},         {branch, 3, state | spmd}, {call, 3, state | spmd},
    {pass_through, 3, rows | state}, {recompute, 1, rows},      {tuple_parameter, 1, state},
    {tuple_result, 1, state},
};

}  // namespace

std::span<const Generator> control_generators() { return kControlGenerators; }

}  // namespace hlod::fuzz
