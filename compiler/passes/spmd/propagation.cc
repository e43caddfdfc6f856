// Guesses how a program's arrays should be cut, by following shardings forwards from operands.

#include <algorithm>

#include "compiler/passes/spmd/partition.h"

namespace hlod::passes {
namespace {

/// The guess for an array or, in `members`, for a tuple. What is missing is replicated.
struct Guess {
  GuessedSharding sharding;
  std::vector<Guess> members;
};

Guess guess_at(const std::vector<Guess>& guesses, int64_t place) {
  return place < std::ssize(guesses) ? guesses[place] : Guess();
}

bool cuts_evenly(const hlo::Sharding& sharding, const hlo::Shape& shape) {
  const Ints tiles = sharding.tiles();
  const auto divides = [](int64_t count, int64_t size) { return size % count == 0; };
  return product(tiles) > 1 && std::ranges::equal(tiles, shape.dims, divides);
}

/// Whether a sharding says nothing yet, so that those of the operands still count.
bool is_left_open(const hlo::Sharding& sharding) {
  return sharding.kind == hlo::Sharding::Kind::unknown ||
         (product(sharding.tiles()) == 1 &&
          std::ranges::any_of(sharding.dims, &hlo::Sharding::Dimension::is_open));
}

/// `leaf` counts the arrays and tokens that have been visited.
Guess declared_guess(const hlo::Shardings& shardings, const hlo::Shape& shape, size_t& leaf) {
  Guess guess;
  for (const hlo::Shape* member : shape.members) {
    guess.members.push_back(declared_guess(shardings, *member, leaf));
  }
  if (shape.is_tuple()) return guess;
  const size_t place = shardings.size() == 1 ? 0 : leaf++;
  if (place < shardings.size() && cuts_evenly(shardings[place], shape)) {
    guess.sharding = std::make_shared<hlo::Sharding>(shardings[place]);
  }
  return guess;
}

/// Whether the dimensions that are cut in the operand have the same sizes in the result.
bool carries_over(const hlo::Sharding& sharding, const hlo::Shape& operand,
                  const hlo::Shape& result) {
  if (!result.is_array() || operand.rank() != result.rank()) return false;
  const Ints tiles = sharding.tiles();
  for (int d = 0; d < result.rank(); ++d) {
    if (tiles[d] > 1 && operand.dims[d] != result.dims[d]) return false;
  }
  return true;
}

/// A cut dimension stays cut if the result has one of its size, with as many elements before it.
GuessedSharding reshaped(const hlo::Sharding& sharding, IntSpan from, IntSpan to) {
  auto result = std::make_shared<hlo::Sharding>(sharding);
  result->dims.assign(to.size(), {});
  const Ints tiles = sharding.tiles();
  for (size_t d = 0, same = 0; d < from.size(); ++d) {
    if (tiles[d] == 1) continue;
    const int64_t before = product(from.first(d));
    while (same < to.size() && (to[same] != from[d] || product(to.first(same)) != before)) ++same;
    if (same == to.size()) return nullptr;
    result->dims[same++] = sharding.dims[d];
  }
  return result;
}

/// It recurses over calls, whose depth and inlined size the verifier has bounded.
Guess guess_through(const hlo::Module& module, const hlo::Computation& computation,
                    const std::vector<Guess>& arguments, ForeignOperands& foreign) {
  using hlo::Op;
  std::vector<Guess> guesses;
  const auto guess_for = [&](const hlo::Instruction& in) -> Guess {
    if (in.op == Op::foreign_call) {
      auto& all = foreign[&in];
      all.clear();
      for (const hlo::Id operand : in.operands) all.push_back(guesses[operand].sharding);
    }
    const int64_t index = in.attributes.number(hlo::Attr::index);
    if (in.op == Op::get_tuple_element) return guess_at(guesses[in.operands[0]].members, index);
    if (edge_of(in) == hlo::Edge::enter) return {};
    // The sharding of the entry's root tuple has placeholders for the results that are left open.
    const bool lists_results = in.op == Op::tuple && &in == &module.entry()[module.entry().root];
    if (in.sharding != hlo::kNone && !lists_results &&
        !std::ranges::all_of(module.shardings[in.sharding], is_left_open)) {
      size_t leaf = 0;
      return declared_guess(module.shardings[in.sharding], *in.shape, leaf);
    }
    if (in.op == Op::parameter) return guess_at(arguments, index);

    std::vector<Guess> operands;
    for (const hlo::Id operand : in.operands) operands.push_back(guesses[operand]);
    if (in.op == Op::tuple) return {.members = std::move(operands)};
    if (in.op == Op::call) {
      return guess_through(module, module.computations[in.calls[0]], operands, foreign);
    }
    if (in.op == Op::reshape && operands[0].sharding) {
      const Ints& from = computation[in.operands[0]].shape->dims;
      if (auto kept = reshaped(*operands[0].sharding, from, in.shape->dims)) return {kept};
    }
    if (in.op == Op::while_loop || in.op == Op::opt_barrier) return guess_at(operands, 0);
    for (size_t i = 0; i < operands.size(); ++i) {
      const GuessedSharding& sharding = operands[i].sharding;
      if (sharding && carries_over(*sharding, *computation[in.operands[i]].shape, *in.shape)) {
        return operands[i];
      }
    }
    return {};
  };
  for (const hlo::Instruction& in : computation.instructions) guesses.push_back(guess_for(in));
  return std::move(guesses[computation.root]);
}

void list_guesses(const Guess& guess, const hlo::Shape& shape,
                  std::vector<GuessedSharding>& found) {
  if (!shape.is_tuple()) found.push_back(guess.sharding);
  for (int64_t i = 0; i < std::ssize(shape.members); ++i) {
    list_guesses(guess_at(guess.members, i), *shape.members[i], found);
  }
}

}  // namespace

Propagated propagate_shardings(const hlo::Module& module) {
  const hlo::Computation& entry = module.entry();
  Propagated found;
  const Guess root = guess_through(module, entry, {}, found.foreign_operands);
  list_guesses(root, *entry[entry.root].shape, found.results);
  return found;
}

}  // namespace hlod::passes
