#include "sdk/pjrt/graph.h"

#include "runtime/abi/element_type.h"

namespace hlod::pjrt {

Graph::Graph(const hlo::Computation& computation) : root_(computation.root_id()) {
  for (const std::string& bytes : computation.instructions()) {
    const hlo::Instruction& added = instructions_.emplace_back(parse<hlo::Instruction>(bytes));
    places_[added.id()] = instructions_.size() - 1;
  }
}

Graph::Value Graph::add(std::string_view opcode, const hlo::Shape& shape, const Values& operands,
                        const std::function<void(hlo::Instruction&)>& describe) {
  hlo::Instruction& added = instructions_.emplace_back();
  added.set_id(-std::ssize(instructions_));  // No framework's id is negative.
  added.set_name(std::string(opcode));
  added.set_opcode(std::string(opcode));
  *added.mutable_shape() = shape;
  for (const Value& operand : operands) added.add_operand_ids(operand.id);
  if (describe) describe(added);
  places_[added.id()] = instructions_.size() - 1;
  return {added.id(), shape};
}

Graph::Value Graph::parameter(const hlo::Shape& shape) {
  return add("parameter", shape, {}, [&](auto& in) { in.set_parameter_number(parameters_++); });
}

Graph::Value Graph::tuple(const Values& members) {
  hlo::Shape shape;
  shape.set_element_type(static_cast<int>(ElementType::tuple));
  for (const Value& member : members) *shape.add_members() = member.shape;
  return add("tuple", shape, members);
}

Graph::Value Graph::call(int64_t computation, const hlo::Shape& result, const Values& arguments) {
  return add("call", result, arguments, [&](auto& in) { in.add_callee_ids(computation); });
}

Graph::Values Graph::members(const Value& tuple) {
  Values all;
  for (const hlo::Shape& shape : tuple.shape.members()) {
    all.push_back(add("get-tuple-element", shape, {}, [&](hlo::Instruction& in) {
      in.add_operand_ids(tuple.id);
      in.set_tuple_index(std::ssize(all));
    }));
  }
  return all;
}

Graph::Value Graph::map_leaves(const Value& whole,
                               const std::function<Value(const Value&)>& replace) {
  if (!is_tuple(whole.shape)) return replace(whole);
  Values all = members(whole);
  for (Value& member : all) member = map_leaves(member, replace);
  return tuple(all);
}

void Graph::write(hlo::Computation& computation) const {
  computation.clear_instructions();
  for (const hlo::Instruction& in : instructions_) {
    computation.add_instructions(in.SerializeAsString());
  }
}

}  // namespace hlod::pjrt
