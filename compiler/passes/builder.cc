#include "compiler/passes/builder.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/dim_lists.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::passes {
namespace {

size_t hash(const hlo::Module& module, const Instruction& instruction) {
  if (instruction.op == Op::constant) {
    return std::hash<std::string_view>{}(module.literal(instruction)) +
           reinterpret_cast<size_t>(instruction.shape);
  }
  size_t hash = hlo::hash_of_form(instruction);
  const auto mix = [&](size_t value) { hash = (hash ^ value) * 0x9e3779b97f4a7c15 + (hash >> 29); };
  std::ranges::for_each(instruction.operands, mix);
  std::ranges::for_each(instruction.calls, mix);
  return hash;
}

bool equal(const hlo::Module& module, const Instruction& a, const Instruction& b) {
  if (a.op != b.op || a.shape != b.shape) return false;
  if (a.op == Op::constant) return module.literal(a) == module.literal(b);
  return a.operands == b.operands && a.attributes == b.attributes && a.calls == b.calls;
}

}  // namespace

void Builder::reserve(size_t instructions) {
  computation_.instructions.reserve(instructions + instructions / 4);
  by_hash_.reserve(instructions);
}

Id Builder::add(Instruction instruction) {
  if (instruction.op == Op::get_tuple_element && (*this)[instruction.operands[0]].op == Op::tuple) {
    return (*this)[instruction.operands[0]].operands[instruction.attributes.number(Attr::index)];
  }
  if (instruction.op == Op::reshape && (*this)[instruction.operands[0]].op == Op::reshape) {
    return reshape((*this)[instruction.operands[0]].operands[0], instruction.shape->dims);
  }
  instruction.origin = origin_;
  for (const Rule& rule : rules_) {
    if (rule.op && *rule.op != instruction.op) continue;
    if (const std::optional<Id> replacement = rule.apply(*this, instruction)) return *replacement;
  }
  return intern(std::move(instruction));
}

Id Builder::add_unshared(Instruction instruction) {
  instruction.origin = origin_;
  computation_.instructions.push_back(std::move(instruction));
  return computation_.size() - 1;
}

Id Builder::intern(Instruction instruction) {
  const auto is_equal = [&](Id id) { return equal(module_, (*this)[id], instruction); };
  const Id id = by_hash_.find_or_add(hash(module_, instruction), computation_.size(), is_equal);
  if (id == computation_.size()) computation_.instructions.push_back(std::move(instruction));
  return id;
}

Id Builder::parameter(const Shape* shape) {
  const int64_t number = std::ssize(computation_.parameters);
  return computation_.parameters.emplace_back(
      intern({Op::parameter, shape, {}, {{Attr::index, {number}}}, {}, origin_}));
}

Id Builder::constant(const Shape* shape, std::string bytes) {
  module_.literals.push_back(std::move(bytes));
  return add({Op::constant, shape, {}, {{Attr::literal, {std::ssize(module_.literals) - 1}}}});
}

Id Builder::splat(ElementType type, IntSpan dims, double value) {
  return broadcast(constant(array(type, {}), plan::from_double(type, value)), dims);
}

Id Builder::tuple(Ids members) {
  std::vector<const Shape*> shapes;
  for (const Id member : members) shapes.push_back(&shape(member));
  return add({Op::tuple, module_.shapes.tuple(std::move(shapes)), std::move(members)});
}

Id Builder::element(Id tuple, int64_t index) {
  return add(
      {Op::get_tuple_element, shape(tuple).members[index], {tuple}, {{Attr::index, {index}}}});
}

Id Builder::elementwise(Op op, Ids operands) {
  const Shape* result = &shape(operands.back());
  return add({op, result, std::move(operands)});
}

Id Builder::convert(Id x, ElementType type) {
  return shape(x).element == type ? x : add({Op::convert, array(type, shape(x).dims), {x}});
}

Id Builder::broadcast(Id x, IntSpan dims, Ints mapped_dims) {
  const Shape* result = array(shape(x).element, dims);
  if (result == &shape(x) && std::ranges::is_sorted(mapped_dims)) return x;
  return add({Op::broadcast, result, {x}, {{Attr::dimensions, std::move(mapped_dims)}}});
}

Id Builder::reshape(Id x, IntSpan dims) {
  const Shape* result = array(shape(x).element, dims);
  return result == &shape(x) ? x : add({Op::reshape, result, {x}});
}

Id Builder::transpose(Id x, Ints permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  const Ints dims = picked(shape(x).dims, permutation);
  return add({Op::transpose,
              array(shape(x).element, dims),
              {x},
              {{Attr::dimensions, std::move(permutation)}}});
}

Id Builder::slice(Id x, Ints starts, Ints limits) {
  Ints dims(starts.size());
  std::ranges::transform(limits, starts, dims.begin(), std::minus{});
  if (dims == shape(x).dims) return x;
  return add({Op::slice,
              array(shape(x).element, dims),
              {x},
              {{Attr::slice_starts, std::move(starts)},
               {Attr::slice_limits, std::move(limits)},
               {Attr::slice_strides, Ints(dims.size(), 1)}}});
}

Id Builder::pad(Id x, Id value, Ints low, Ints high, Ints interior) {
  Ints dims = shape(x).dims;
  for (size_t d = 0; d < dims.size(); ++d) {
    const int64_t gaps = std::max<int64_t>(dims[d] - 1, 0);
    dims[d] += low[d] + high[d] + gaps * interior[d];
  }
  if (dims == shape(x).dims && std::ranges::count(low, 0) == std::ssize(low) &&
      std::ranges::count(high, 0) == std::ssize(high)) {
    return x;
  }
  return add({Op::pad,
              array(shape(x).element, dims),
              {x, value},
              {{Attr::padding_low, std::move(low)},
               {Attr::padding_high, std::move(high)},
               {Attr::padding_interior, std::move(interior)}}});
}

hlo::ComputationId Builder::combiner(Op op, ElementType type, int arrays) {
  Builder body(module_, {});
  Ids totals(arrays), terms(arrays);
  for (Id& total : totals) total = body.parameter(array(type, {}));
  for (Id& term : terms) term = body.parameter(array(type, {}));
  for (int i = 0; i < arrays; ++i) totals[i] = body.elementwise(op, {totals[i], terms[i]});
  return body.finish(body.tuple(std::move(totals)));
}

Id Builder::reduce(Op op, Id x, double initial, Ints dims) {
  const ElementType type = shape(x).element;
  const hlo::ComputationId callee = combiner(op, type);
  const Ints kept = picked(shape(x).dims, other_dims(shape(x).rank(), dims));
  return add({Op::reduce,
              array(type, kept),
              {x, splat(type, {}, initial)},
              {{Attr::dimensions, std::move(dims)}},
              {callee}});
}

hlo::ComputationId Builder::finish(Id root) {
  computation_.root = root;
  module_.computations.push_back(std::move(computation_));
  return static_cast<hlo::ComputationId>(module_.computations.size() - 1);
}

void rewrite(hlo::Module& module, std::span<const Rule> rules) {
  rewrite(module, rules,
          [](Builder& b, Instruction in, hlo::ComputationId, Id) { return b.add(std::move(in)); });
}

void rewrite(hlo::Module& module, std::span<const Rule> rules, const Rebuild& rebuild) {
  std::vector<hlo::ComputationId> rebuilt;
  for (hlo::Computation& old : std::exchange(module.computations, {})) {
    Builder builder(module, rules);
    builder.reserve(old.size());
    Ids now(old.size());
    for (const Id id : old.parameters) {
      builder.set_origin(old[id].origin);
      now[id] = builder.parameter(old[id].shape);
    }
    for (Id id = 0; id < old.size(); ++id) {
      Instruction& instruction = old.instructions[id];
      if (instruction.op == Op::parameter) continue;
      for (Id& operand : instruction.operands) operand = now[operand];
      for (hlo::ComputationId& callee : instruction.calls) callee = rebuilt[callee];
      builder.set_origin(instruction.origin);
      now[id] = rebuild(builder, std::move(instruction),
                        static_cast<hlo::ComputationId>(rebuilt.size()), id);
    }
    rebuilt.push_back(builder.finish(now[old.root]));
  }
}

}  // namespace hlod::passes
