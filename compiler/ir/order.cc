#include "compiler/ir/order.h"

#include <utility>

#include "support/error.h"

namespace hlod::hlo {
namespace {

/// Returns each node's position in the post-order of a walk from `seeds`, or kNone if the walk does
/// not reach it. `on_cycle` is called with a node that depends on itself, and must throw.
template <class Successors, class OnCycle>
Ids post_order_places(size_t nodes, const Ids& seeds, Successors successors, OnCycle on_cycle) {
  constexpr Id kOpen = kNone - 1;
  Ids places(nodes, kNone);
  Id finished = 0;
  std::vector<std::pair<Id, size_t>> path;  // A node, and how many of its successors are done.
  const auto enter = [&](Id node) {
    if (places[node] == kOpen) on_cycle(node);
    if (places[node] != kNone) return;
    places[node] = kOpen;
    path.emplace_back(node, 0);
  };
  for (const Id seed : seeds) {
    enter(seed);
    while (!path.empty()) {
      auto& [node, done] = path.back();
      if (const Ids& next = successors(node); done < next.size()) {
        enter(next[done++]);
      } else {
        places[node] = finished++;
        path.pop_back();
      }
    }
  }
  return places;
}

/// Moves each item to its new position, and drops those whose position is kNone.
template <class T>
void rearrange(std::vector<T>& items, Ids places) {
  size_t kept = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    while (places[i] != kNone && places[i] != static_cast<Id>(i)) {
      std::swap(items[i], items[places[i]]);
      std::swap(places[i], places[places[i]]);
    }
  }
  while (kept < items.size() && places[kept] != kNone) ++kept;
  items.resize(kept);
}

void renumber(Ids& ids, const Ids& places) {
  for (Id& id : ids) id = places[id];
}

}  // namespace

void order_instructions(const Module& module, Computation& computation, const Ids& seeds) {
  const Ids places = post_order_places(
      computation.size(), seeds, [&](Id id) -> const Ids& { return computation[id].operands; },
      [&](Id id) { refuse("{} depends on itself", describe(module, computation[id])); });
  rearrange(computation.instructions, places);
  for (Instruction& instruction : computation.instructions) renumber(instruction.operands, places);
  renumber(computation.parameters, places);
  computation.root = places[computation.root];
}

void order_computations(Module& module, ComputationId entry) {
  std::vector<Ids> callees;
  for (const Computation& computation : module.computations) {
    Ids& all = callees.emplace_back();
    for (const Instruction& instruction : computation.instructions) {
      all.insert(all.end(), instruction.calls.begin(), instruction.calls.end());
    }
  }
  const Ids places = post_order_places(
      callees.size(), {entry}, [&](Id id) -> const Ids& { return callees[id]; },
      [&](Id id) {
        const Computation& computation = module.computations[id];
        refuse("the computation that ends in {} calls itself",
               describe(module, computation[computation.root]));
      });
  rearrange(module.computations, places);
  for (Computation& computation : module.computations) {
    for (Instruction& instruction : computation.instructions) renumber(instruction.calls, places);
  }
}

}  // namespace hlod::hlo
