#include "compiler/plan/library/foreign_lowering.h"

#include "compiler/ir/dim_lists.h"

namespace hlod::plan {
namespace {

using google::protobuf::RepeatedPtrField;

void write_foreign_attributes(const std::vector<hlo::ForeignAttribute>& attributes,
                              RepeatedPtrField<proto::ForeignCall::Attribute>& list) {
  for (const hlo::ForeignAttribute& attribute : attributes) {
    proto::ForeignCall::Attribute& out = *list.Add();
    out.set_name(attribute.name);
    out.set_kind(static_cast<proto::ForeignCall::Attribute::Kind>(attribute.kind));
    out.set_type(static_cast<uint32_t>(attribute.type));
    out.set_value(attribute.value);
    write_foreign_attributes(attribute.entries, *out.mutable_entries());
  }
}

/// Gives the arrays among `types` their `buffers`, in order. The effect token's is left over.
void write_foreign_arguments(const std::vector<ArrayType>& types, const Ints& buffers,
                             RepeatedPtrField<proto::ForeignCall::Argument>& list) {
  auto buffer = buffers.begin();
  for (const ArrayType& type : types) {
    proto::ForeignCall::Argument& out = *list.Add();
    out.mutable_array()->set_type(static_cast<uint32_t>(type.element));
    out.mutable_array()->mutable_dims()->Add(type.dims.begin(), type.dims.end());
    if (type.element != ElementType::token) out.set_buffer(*buffer++);
  }
}

}  // namespace

ForeignStep lower_foreign_call(const hlo::Instruction& in) {
  const hlo::ForeignCall call = foreign_call_of(in);
  const hlo::ForeignCall::Frame& frame = call.frame.value();
  ForeignStep step{.kernel = {.name = info(in.op).name}, .updates = call.aliases};

  const Ints results = counting(std::ssize(leaves(in.shape)), 1);
  Ints operands(in.operands.size());
  for (const auto& [operand, result] : call.aliases) operands[operand] = results[result];
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != 0) continue;
    step.inputs.push_back(in.operands[i]);
    operands[i] = std::ssize(results) + std::ssize(step.inputs);
  }

  proto::ForeignCall& spec = *step.kernel.spec.mutable_foreign_call();
  spec.set_target(call.target);
  spec.set_api_version(call.api_version);
  spec.set_opaque(call.opaque);
  spec.set_returns_tuple(frame.returns_tuple);
  spec.set_has_side_effect(call.has_side_effect);
  write_foreign_attributes(call.attributes, *spec.mutable_attributes());
  write_foreign_arguments(frame.operands, operands, *spec.mutable_operands());
  write_foreign_arguments(frame.results, results, *spec.mutable_results());
  // All that is known of a handler's work is that it passes over its arrays.
  step.kernel.cycles = (total_bytes(frame.operands) + total_bytes(frame.results)) / 8;
  return step;
}

}  // namespace hlod::plan
