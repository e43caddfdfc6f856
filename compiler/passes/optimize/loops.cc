// Loop-invariant code motion. A costly value that is the same in every iteration moves out of its
// loop, and becomes a part of the loop's state that the body passes on unchanged. Cheaper ops stay
// in the loop, since they fuse into their users.

#include <algorithm>

#include "compiler/passes/rules.h"

namespace hlod::passes {
namespace {

bool is_costly(Op op) {
  return op == Op::reduce || op == Op::reduce_window || op == Op::dot || op == Op::convolution;
}

/// Marks the packed factors of products, and the long lists of indices that a gather or a scatter
/// takes and that need arithmetic. A solver with a sparse matrix would otherwise wrap and check the
/// same ones in every iteration.
std::vector<bool> find_costly_operands(const hlo::Computation& body) {
  constexpr int64_t kShortestList = 1024;
  std::vector<bool> marked(body.size());
  const auto without_reshapes = [&](Id id) {
    while (body[id].op == Op::reshape) id = body[id].operands[0];
    return id;
  };
  for (const Instruction& in : body.instructions) {
    // A product that repeats its left factor for each panel does so to widen one at a time.
    if (in.attributes.number(Attr::panel_columns) != 0 &&
        body[in.operands[0]].op != Op::broadcast) {
      const Id packed = without_reshapes(in.operands[1]);
      marked[packed] = !body[packed].operands.empty();
    }
    if (in.op != Op::gather && in.op != Op::scatter) continue;
    const Id indices = without_reshapes(in.operands[in.operands.size() / 2]);
    const Instruction& source = body[indices];
    marked[indices] = !source.operands.empty() && !has(source.op, hlo::view) &&
                      source.shape->elements() >= kShortestList;
  }
  return marked;
}

/// Returns a copy of a loop's condition or body that has more parameters. In a body they take the
/// place of the instructions in `replaced`, and are passed on to the next iteration.
hlo::ComputationId with_more_state(hlo::Module& module, const hlo::Computation& old,
                                   const std::vector<const Shape*>& shapes, const Ids& replaced) {
  Builder b(module, {});
  Ids now(old.size(), hlo::kNone);
  for (const Id id : old.parameters) now[id] = b.parameter(old[id].shape);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Id parameter = b.parameter(shapes[i]);
    if (!replaced.empty()) now[replaced[i]] = parameter;
  }
  for (Id id = 0; id < old.size(); ++id) {
    if (now[id] != hlo::kNone) continue;
    Instruction in = old[id];
    for (Id& operand : in.operands) operand = now[operand];
    b.set_origin(in.origin);
    now[id] = b.add(std::move(in));
  }
  Ids results = b[now[old.root]].operands;
  for (const Id id : replaced) results.push_back(now[id]);
  return b.finish(b.tuple(std::move(results)));
}

}  // namespace

std::vector<bool> find_invariants(const hlo::Computation& body) {
  std::vector<bool> invariant(body.size());
  for (Id id = 0; id < body.size(); ++id) {
    const Instruction& in = body[id];
    if (in.op == Op::parameter) {
      invariant[id] = body[body.root].operands[in.attributes.number(Attr::index)] == id;
    } else if (in.shape->is_array() && !has(in.op, hlo::internal)) {
      invariant[id] = std::ranges::all_of(in.operands, [&](Id x) { return invariant[x]; });
    }
  }
  return invariant;
}

std::optional<Id> hoist_invariants(Builder& b, const Instruction& loop) {
  hlo::Module& module = b.module();
  const hlo::Computation body = module.computations[loop.calls[1]];
  const std::vector<bool> invariant = find_invariants(body);
  const std::vector<bool> is_costly_operand = find_costly_operands(body);
  std::vector<bool> live(body.size());
  live[body.root] = true;
  Ids hoisted;
  for (Id id = body.root; id >= 0; --id) {
    if (!live[id]) continue;
    if (invariant[id] && (is_costly(body[id].op) || is_costly_operand[id])) {
      hoisted.push_back(id);
    } else {
      for (const Id operand : body[id].operands) live[operand] = true;
    }
  }
  if (hoisted.empty()) return std::nullopt;

  Ids outside(body.size());
  for (Id id = 0; id <= hoisted.front(); ++id) {
    if (!invariant[id]) continue;
    Instruction in = body[id];
    for (Id& operand : in.operands) operand = outside[operand];
    b.set_origin(in.origin);
    outside[id] = in.op == Op::parameter ? loop.operands[in.attributes.number(Attr::index)]
                                         : b.add(std::move(in));
  }
  b.set_origin(loop.origin);

  Instruction wider = loop;
  std::vector<const Shape*> added, state = loop.shape->members;
  for (const Id id : hoisted) {
    wider.operands.push_back(outside[id]);
    state.push_back(added.emplace_back(body[id].shape));
  }
  wider.shape = module.shapes.tuple(std::move(state));
  const hlo::Computation condition = module.computations[loop.calls[0]];
  wider.calls = {with_more_state(module, condition, added, {}),
                 with_more_state(module, body, added, hoisted)};
  const Id all = b.add(std::move(wider));
  Ids results(loop.operands.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.element(all, i);
  return b.tuple(std::move(results));
}

}  // namespace hlod::passes
