#include "compiler/prepare/split.h"

#include "compiler/ir/canonical.h"
#include "compiler/prepare/cut.h"

namespace hlod::prepare {
namespace {

const hlo::Shape* intern(const hlo::Shape& shape, hlo::ShapeTable& table) {
  if (!shape.is_tuple()) return table.array(shape.element, shape.dims);
  std::vector<const hlo::Shape*> members;
  for (const hlo::Shape* member : shape.members) members.push_back(intern(*member, table));
  return table.tuple(std::move(members));
}

/// Turns an instruction into the computation's next parameter.
void make_parameter(hlo::Computation& computation, hlo::Id id) {
  hlo::Instruction& in = computation.instructions[id];
  in = {.op = hlo::Op::parameter,
        .shape = in.shape,
        .attributes = {{hlo::Attr::index, {std::ssize(computation.parameters)}}},
        .origin = in.origin};
  computation.parameters.push_back(id);
}

hlo::Module preparation_of(const hlo::Module& module, std::span<const int> fixed, const Cut& cut) {
  const hlo::Computation& whole = module.entry();
  hlo::Module preparation{
      .name = module.name,
      .computations = {module.computations.begin(), module.computations.end() - 1},
      .literals = module.literals,
      .origins = module.origins};
  hlo::Computation& entry = preparation.computations.emplace_back();
  hlo::Ids now(whole.size(), hlo::kNone);
  for (hlo::Id id = 0; id < whole.size(); ++id) {
    if (!cut.is_known[id]) continue;
    now[id] = entry.size();
    for (hlo::Id& x : entry.instructions.emplace_back(whole[id]).operands) x = now[x];
  }
  for (const int position : fixed) make_parameter(entry, now[whole.parameters[position]]);

  hlo::Instruction root{hlo::Op::tuple};
  std::vector<const hlo::Shape*> results;
  for (const hlo::Id id : cut.prepared) {
    root.operands.push_back(now[id]);
    results.push_back(intern(*whole[id].shape, preparation.shapes));
  }
  root.shape = preparation.shapes.tuple(std::move(results));
  entry.root = entry.size();
  entry.instructions.push_back(std::move(root));

  hlo::canonicalize(preparation);
  for (hlo::Computation& computation : preparation.computations) {
    for (hlo::Instruction& in : computation.instructions) {
      in.shape = intern(*in.shape, preparation.shapes);
    }
  }
  return preparation;
}

}  // namespace

std::optional<hlo::Module> split(hlo::Module& module, std::span<const int> fixed) {
  const Cut cut = find_cut(module, fixed);
  if (cut.prepared.empty()) return std::nullopt;
  hlo::Module preparation = preparation_of(module, fixed, cut);
  for (const hlo::Id id : cut.prepared) make_parameter(module.computations.back(), id);
  hlo::canonicalize(module);
  return preparation;
}

}  // namespace hlod::prepare
