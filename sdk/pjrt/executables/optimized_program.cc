#include "sdk/pjrt/executables/optimized_program.h"

namespace hlod::pjrt {

hlo::Module opaque_module(const v1::Signature& signature, const hlod::Executable& code) {
  hlo::Module module;
  module.set_name(signature.name());
  module.set_entry_name("main");
  *module.mutable_shape() = signature.shape();
  hlo::Computation& entry = *module.add_computations();
  entry.set_name(module.entry_name());
  *entry.mutable_shape() = signature.shape();
  hlo::Instruction root;
  for (const hlo::Shape& shape : signature.shape().parameters()) {
    hlo::Instruction parameter;
    parameter.set_id(root.operand_ids_size());
    parameter.set_name(fmt::format("p{}", parameter.id()));
    parameter.set_opcode("parameter");
    parameter.set_parameter_number(parameter.id());
    *parameter.mutable_shape() = shape;
    entry.add_instructions(parameter.SerializeAsString());
    root.add_operand_ids(parameter.id());
  }
  root.set_id(root.operand_ids_size());
  root.set_name("executable");
  root.set_opcode("custom-call");
  root.set_target("hlod");
  root.set_config(fmt::format("level {}, key {}", name(code.level()), code.key()));
  *root.mutable_shape() = signature.shape().result();
  entry.add_instructions(root.SerializeAsString());
  entry.set_root_id(root.id());
  return module;
}

std::string optimized_program(const Loaded& loaded, hlo::Module module) {
  const v1::Signature& signature = loaded.signature;
  pb::ModuleWithConfig whole;
  *whole.mutable_config()->mutable_shape() = signature.shape();
  whole.mutable_config()->set_replicas(loaded.placement.replicas);
  whole.mutable_config()->set_partitions(loaded.placement.partitions);

  for (const hlo::Sharding& sharding : signature.parameter_shardings()) {
    module.add_parameter_shardings(sharding.SerializeAsString());
  }
  if (signature.has_result_sharding()) {
    // A replicated sharding serializes to no bytes, and protobuf would omit the empty field. So
    // this first spells out the default kind, which a later one overrides.
    module.set_result_sharding(std::string("\x08\0", 2) +
                               signature.result_sharding().SerializeAsString());
  }
  *whole.mutable_module() = std::move(module);
  return whole.SerializeAsString();
}

}  // namespace hlod::pjrt
