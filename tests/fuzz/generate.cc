// Builds a random module from a seed, by running generators that it picks at random.

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

void start_afresh(Scope& s, Value) { s.offer(s.fresh({s.rng.element(), s.rng.dims()})); }

constexpr Generator kFreshStart[] = {{start_afresh, 3}};

}  // namespace

void run_generator(Scope& s, const Value& x, std::span<const Generator> generators) {
  int64_t total = 0;
  for (const Generator& generator : generators) total += generator.weight;
  int64_t roll = s.rng.below(total);
  for (const Generator& generator : generators) {
    if ((roll -= generator.weight) < 0) return generator.make(s, x);
  }
}

void run_generators(Scope& s, int64_t count) {
  // Each computation favours some families of generators, so that long runs of one kind of op
  // occur.
  std::vector<Generator> candidates;
  for (const auto generators :
       {arithmetic_generators(), inexact_generators(), indexing_generators(),
        combining_generators(), product_generators(), control_generators(), collective_generators(),
        std::span<const Generator>(kFreshStart)}) {
    const int bias = s.rng.among({1, 1, 4});
    for (const Generator& generator : generators) {
      const bool suits = s.rng.theme() == no_theme ? generator.themes != spmd && !s.rng.one_in(3)
                                                   : (generator.themes & s.rng.theme()) != 0;
      if (suits) candidates.push_back({generator.make, generator.weight * bias});
    }
  }
  for (; count > 0; --count) run_generator(s, s.pick(), candidates);
}

Computation generate(uint64_t seed) {
  Random rng(seed);
  Scope s(rng);
  start_afresh(s, {});
  run_generators(s, rng.between(2, rng.one_in(100) ? 80 : rng.one_in(4) ? 20 : 9));

  std::vector<bool> has_user(s.computation.lines.size());
  for (const Line& line : s.computation.lines) {
    for (const int operand : line.operands) has_user[operand] = true;
  }
  s.computation.results.push_back(s.available.back().id);
  for (const Value& value : s.available) {
    // The last value may be a result twice.
    const int odds = has_user[value.id] || &value == &s.available.back() ? 1 : 8;
    if (rng.below(10) < odds) s.computation.results.push_back(value.id);
  }
  s.computation.replicas = rng.replicas();
  return s.computation;
}

}  // namespace hlod::fuzz
