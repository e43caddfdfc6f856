// Plays moves at random.

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

void start_afresh(Scope& s, Value) { s.offer(s.fresh({s.dice.element(), s.dice.dims()})); }

constexpr Move kFreshStart[] = {{start_afresh, 3}};

}  // namespace

void play_one(Scope& s, const Value& x, std::span<const Move> moves) {
  int64_t total = 0;
  for (const Move& move : moves) total += move.weight;
  int64_t roll = s.dice.below(total);
  for (const Move& move : moves) {
    if ((roll -= move.weight) < 0) return move.make(s, x);
  }
}

void play(Scope& s, int64_t count) {
  // Each computation leans its own way, so that long runs of one kind of move occur.
  std::vector<Move> deck;
  for (const auto moves :
       {arithmetic_moves(), inexact_moves(), indexing_moves(), combining_moves(), product_moves(),
        control_moves(), collective_moves(), std::span<const Move>(kFreshStart)}) {
    const int lean = s.dice.among({1, 1, 4});
    for (const Move& move : moves) {
      const bool suits = s.dice.theme() == no_theme ? move.themes != spmd && !s.dice.one_in(3)
                                                    : (move.themes & s.dice.theme()) != 0;
      if (suits) deck.push_back({move.make, move.weight * lean});
    }
  }
  for (; count > 0; --count) play_one(s, s.pick(), deck);
}

Draft generate(uint64_t seed) {
  Dice dice(seed);
  Scope s(dice);
  start_afresh(s, {});
  play(s, dice.between(2, dice.one_in(100) ? 80 : dice.one_in(4) ? 20 : 9));

  std::vector<bool> has_user(s.draft.lines.size());
  for (const Line& line : s.draft.lines) {
    for (const int operand : line.operands) has_user[operand] = true;
  }
  s.draft.results.push_back(s.pool.back().id);
  for (const Value& value : s.pool) {
    // The last value may be a result twice.
    const int odds = has_user[value.id] || &value == &s.pool.back() ? 1 : 8;
    if (dice.below(10) < odds) s.draft.results.push_back(value.id);
  }
  s.draft.replicas = dice.replicas();
  return s.draft;
}

}  // namespace hlod::fuzz
