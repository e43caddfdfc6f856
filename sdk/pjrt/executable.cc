#include "sdk/pjrt/executable.h"

#include <cstring>
#include <numeric>
#include <set>

#include "proto/hlox.h"
#include "sdk/pjrt/buffer.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

std::vector<int> read_assignment(const pb::Assignment& assignment, int replicas, int partitions) {
  std::vector<int> devices(replicas * partitions);
  std::iota(devices.begin(), devices.end(), 0);
  if (assignment.partitions().empty()) return devices;
  const auto is_whole = [&](const auto& partition) { return partition.devices_size() == replicas; };
  if (assignment.partitions_size() != partitions ||
      !std::ranges::all_of(assignment.partitions(), is_whole)) {
    refuse("the device assignment is not one of {} replicas by {} partitions", replicas,
           partitions);
  }
  for (int i = 0; i < std::ssize(devices); ++i) {
    devices[i] = static_cast<int>(assignment.partitions(i % partitions).devices(i / partitions));
  }
  return devices;
}

std::string write_assignment(const Placement& placement) {
  if (placement.devices.empty()) return {};
  pb::Assignment assignment;
  assignment.set_replica_count(placement.replicas);
  assignment.set_partition_count(placement.partitions);
  for (int partition = 0; partition < placement.partitions; ++partition) {
    auto& devices = *assignment.add_partitions()->mutable_devices();
    for (int i = partition; i < placement.count(); i += placement.partitions) {
      devices.Add(placement.devices[i]);
    }
  }
  return assignment.SerializeAsString();
}

/// Frameworks read an executable's shapes and shardings from its "optimized module". Ours has those
/// and one opaque instruction, which names the executable's key.
std::string outline(const Loaded& loaded) {
  const pb::Signature& signature = loaded.signature;
  pb::ModuleWithConfig whole;
  *whole.mutable_config()->mutable_shape() = signature.shape();
  whole.mutable_config()->set_replicas(loaded.placement.replicas);
  whole.mutable_config()->set_partitions(loaded.placement.partitions);

  hlo::Module& module = *whole.mutable_module();
  module.set_name(signature.name());
  module.set_entry_name("main");
  *module.mutable_shape() = signature.shape();
  for (const pb::Sharding& sharding : signature.parameter_shardings()) {
    module.add_parameter_shardings(sharding.SerializeAsString());
  }
  if (signature.has_result_sharding()) {
    // An empty message means "replicated", but empty bytes would not be written.
    module.set_result_sharding(std::string("\x08\0", 2) +
                               signature.result_sharding().SerializeAsString());
  }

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
  root.set_config(
      fmt::format("level {}, key {}", hlod::name(loaded.code().level()), loaded.code().key()));
  *root.mutable_shape() = signature.shape().result();
  entry.add_instructions(root.SerializeAsString());
  entry.set_root_id(root.id());
  return whole.SerializeAsString();
}

void give_outline(const Loaded& loaded, abi::Program& program) {
  const std::string bytes = outline(loaded);
  program.format = std::string_view("hlo_with_config");
  if (program.code) {
    if (program.bytes < bytes.size()) refuse("the module does not fit in {} bytes", program.bytes);
    std::memcpy(program.code, bytes.data(), bytes.size());
  }
  program.bytes = bytes.size();
}

int64_t code_bytes(const Loaded& loaded) {
  const HloxSections sections = read_hlox(loaded.code().hlox());
  return std::ssize(sections.program) + std::ssize(sections.code) + std::ssize(sections.constants);
}

/// What the donated arguments can hold of the results.
int64_t aliased_bytes(const Loaded& loaded) {
  std::multiset<int64_t> donated;
  size_t array = 0;
  for (const auto [is_token, is_donated] : loaded.parameters) {
    if (is_token) continue;
    if (is_donated) donated.insert(loaded.code().parameters()[array].bytes());
    ++array;
  }
  int64_t total = 0;
  for (const ArrayType& result : loaded.code().results()) {
    if (donated.extract(result.bytes())) total += result.bytes();
  }
  return total;
}

void give_memory_needs(abi::MemoryNeeds& call) {
  const Loaded& loaded = *call.subject->loaded;
  call.host = {};
  const auto& needs = call.device = {.code = code_bytes(loaded),
                                     .arguments = total_bytes(loaded.code().parameters()),
                                     .results = total_bytes(loaded.code().results()),
                                     .aliased = aliased_bytes(loaded),
                                     .scratch = loaded.code().scratch_bytes()};
  if (call.holds(call.peak)) {
    call.peak = needs.arguments + needs.results - needs.aliased + needs.scratch;
  }
}

abi::Texts memory_kinds(const Loaded& loaded, size_t count) {
  return {count, loaded.memory_kinds.data(), loaded.memory_kind_sizes.data()};
}

template <class Query, class Get>
void describe(Table& table, Get) {
  table.answer<Query>([](Executable& executable) { return Get{}(*executable.loaded); });
}

}  // namespace

Placement::Placement(Client& client, std::string_view options) : options(options) {
  const auto read = parse<pb::CompileOptions>(options);
  build = read.build();
  replicas = std::max(1, static_cast<int>(build.replicas()));
  partitions = std::max(1, static_cast<int>(build.partitions()));
  if (read.portable()) return;
  devices = read_assignment(build.assignment(), replicas, partitions);
  for (int i = 0; i < count(); ++i) {
    if (Device& device = client.device(devices[i]); device.is_local()) {
      local_devices.push_back(&device);
      local_ids.push_back({i / partitions, i % partitions});
    }
  }
}

Loaded::Loaded(Client& owner, Placement placement, pb::Signature given, client::Tiered tiers)
    : owner(owner),
      placement(std::move(placement)),
      signature(std::move(given)),
      tiers(std::move(tiers)),
      fingerprint(code().key()) {
  for (const hlo::Shape* leaf : parameter_leaves(signature.shape())) {
    parameters.push_back({.is_token = is_token(*leaf)});
  }
  for (const int64_t place : signature.donated()) parameters.at(place).is_donated = true;
  for (const hlo::Shape* leaf : leaves(signature.shape().result())) {
    result_is_token.push_back(is_token(*leaf));
    result_elements.push_back(abi_element(static_cast<ElementType>(leaf->element_type())));
    result_dims.insert(result_dims.end(), leaf->dims().begin(), leaf->dims().end());
    result_ranks.push_back(leaf->dims_size());
  }
  memory_kinds.assign(std::max(parameters.size(), result_ranks.size()), kMemoryKind.data());
  memory_kind_sizes.assign(memory_kinds.size(), kMemoryKind.size());
}

void serve_executables(Table& table) {
  const auto destroy = [](auto& call) { delete call.subject; };
  table.serve<abi::ExecutableDestroy>(destroy);
  table.serve<abi::LoadedDestroy>(destroy);
  table.answer<abi::LoadedExecutable>([](Executable& self) { return new Executable(self); });
  table.serve<abi::LoadedDelete>([](auto& call) { call.subject->is_deleted = true; });
  table.answer<abi::LoadedIsDeleted>([](Executable& self) { return self.is_deleted; });
  table.hand_over<abi::LoadedAssignment>(
      [](Executable& self) { return write_assignment(self.loaded->placement); });
  table.hand_over<abi::ExecutableOptions>(
      [](Executable& self) { return self.loaded->placement.options; });
  table.serve<abi::ExecutableProgram>(
      [](auto& call) { give_outline(*call.subject->loaded, *call.answer); });
  table.serve<abi::MemoryNeeds>([](auto& call) { give_memory_needs(call); });

  using L = const Loaded&;
  const auto key = [](L self) { return abi::Text(self.fingerprint); };
  describe<abi::ExecutableFingerprint>(table, key);
  describe<abi::LoadedFingerprint>(table, key);
  describe<abi::ExecutableName>(table, [](L self) { return abi::Text(self.signature.name()); });
  describe<abi::ExecutableCodeBytes>(table, [](L self) { return code_bytes(self); });
  describe<abi::ExecutableReplicas>(table, [](L self) { return self.placement.replicas; });
  describe<abi::ExecutablePartitions>(table, [](L self) { return self.placement.partitions; });
  describe<abi::LoadedDevices>(table,
                               [](L self) { return std::span(self.placement.local_devices); });
  describe<abi::LoadedLogicalIds>(table,
                                  [](L self) { return std::span(self.placement.local_ids); });
  describe<abi::ExecutableResultCount>(table, [](L self) { return self.result_ranks.size(); });
  describe<abi::ExecutableResultElements>(table,
                                          [](L self) { return std::span(self.result_elements); });
  describe<abi::ExecutableResultDims>(table, [](L self) {
    return abi::ResultDims{self.result_ranks.size(), self.result_dims.data(),
                           self.result_ranks.data()};
  });
  describe<abi::ExecutableResultMemories>(
      table, [](L self) { return memory_kinds(self, self.result_ranks.size()); });
  describe<abi::ExecutableParameterMemories>(
      table, [](L self) { return memory_kinds(self, self.parameters.size()); });
}

}  // namespace hlod::pjrt
