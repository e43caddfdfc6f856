// Guesses how a program's arrays should be cut, by following shardings forwards from operands.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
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

constexpr int64_t kLost = -1;

/// Gives each of `dims` the next of the result's dimensions in `places`.
void send_dims(IntSpan dims, IntSpan places, Ints& destinations) {
  for (size_t i = 0; i < dims.size(); ++i) destinations[dims[i]] = places[i];
}

/// Returns, for each dimension of an operand, the dimension of the result that it becomes, or
/// kLost.
Ints destinations_of(const hlo::Instruction& in, size_t operand, IntSpan from, IntSpan to) {
  using hlo::Attr;
  const auto list = [&](Attr attr) -> const Ints& { return in.attributes.list(attr); };
  const int rank = static_cast<int>(from.size());
  Ints destinations(rank, kLost);
  switch (in.op) {
    case hlo::Op::transpose: return inverse(list(Attr::dimensions));
    case hlo::Op::broadcast: return list(Attr::dimensions);
    case hlo::Op::reduce:
      send_dims(other_dims(rank, list(Attr::dimensions)), counting(rank), destinations);
      return destinations;
    case hlo::Op::dot: {
      const Ints& batch = list(operand == 0 ? Attr::lhs_batch : Attr::rhs_batch);
      const Ints& summed = list(operand == 0 ? Attr::lhs_contracting : Attr::rhs_contracting);
      const Ints free = other_dims(rank, joined({batch, summed}));
      const int64_t first = operand == 0 ? std::ssize(batch) : std::ssize(to) - std::ssize(free);
      send_dims(batch, counting(rank), destinations);
      send_dims(free, counting(rank, first), destinations);
      return destinations;
    }
    case hlo::Op::gather: {
      const Ints& window = list(Attr::window_dims);
      if (operand == 0) {
        const Ints dropped =
            joined({list(Attr::collapsed_dims), list(Attr::operand_batching_dims)});
        send_dims(other_dims(rank, dropped), window, destinations);
      } else {
        send_dims(other_dims(rank, Ints{in.attributes.number(Attr::index_vector_dim)}),
                  other_dims(static_cast<int>(to.size()), window), destinations);
      }
      return destinations;
    }
    case hlo::Op::reshape:
      // A dimension goes to the one that has as many elements before it.
      for (size_t d = 0, same = 0; d < from.size(); ++d) {
        const int64_t before = product(from.first(d));
        while (same < to.size() && (to[same] == 1 || product(to.first(same)) < before)) ++same;
        if (same < to.size() && product(to.first(same)) == before) destinations[d] = same;
      }
      return destinations;
    default: return from.size() == to.size() ? counting(rank) : destinations;
  }
}

bool shares_an_axis(const hlo::Sharding& sharding, const hlo::Sharding::Dimension& wanted) {
  return std::ranges::any_of(sharding.dims, [&](const hlo::Sharding::Dimension& dim) {
    return std::ranges::find_first_of(dim.axes, wanted.axes, {}, &hlo::AxisRef::axis,
                                      &hlo::AxisRef::axis) != dim.axes.end();
  });
}

/// Cuts each dimension of a result as the first operand does that can: the cut must be even, and
/// along axes of the one mesh that cut no other dimension.
GuessedSharding inherited(const hlo::Computation& computation, const hlo::Instruction& in,
                          const std::vector<Guess>& operands, const hlo::Shape& result) {
  std::shared_ptr<hlo::Sharding> merged;
  for (size_t i = 0; i < operands.size() && result.is_array(); ++i) {
    const GuessedSharding& own = operands[i].sharding;
    if (!own || (merged && merged->mesh != own->mesh)) continue;
    const Ints tiles = own->tiles();
    const Ints destinations =
        destinations_of(in, i, computation[in.operands[i]].shape->dims, result.dims);
    for (size_t d = 0; d < tiles.size(); ++d) {
      const int64_t place = destinations[d];
      if (tiles[d] == 1 || place == kLost || result.dims[place] % tiles[d] != 0) continue;
      if (!merged) {
        merged = std::make_shared<hlo::Sharding>(*own);
        merged->dims.assign(result.rank(), {});
      }
      if (merged->dims[place].axes.empty() && !shares_an_axis(*merged, own->dims[d])) {
        merged->dims[place] = own->dims[d];
      }
    }
  }
  return merged;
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
    if (in.op == Op::while_loop || in.op == Op::opt_barrier) return guess_at(operands, 0);
    Guess guess{inherited(computation, in, operands, *in.shape)};
    for (const hlo::Shape* member : in.shape->members) {
      guess.members.push_back({inherited(computation, in, operands, *member)});
    }
    return guess;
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
