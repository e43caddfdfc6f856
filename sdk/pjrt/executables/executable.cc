#include "sdk/pjrt/executables/executable.h"

#include <set>

#include "proto/hlox.h"
#include "sdk/pjrt/buffers/buffer.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

int64_t code_bytes(const Loaded& loaded) {
  const HloxSections sections = read_hlox(loaded.code().hlox());
  return std::ssize(sections.program) + std::ssize(sections.code) + std::ssize(sections.constants);
}

/// Returns how many bytes of the results fit in donated arguments.
int64_t aliased_bytes(const Loaded& loaded) {
  std::multiset<int64_t> donated;
  for (const Format& parameter : loaded.parameters) {
    if (parameter.is_donated) donated.insert(parameter.type.bytes());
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

/// Answers a query about an executable from its loaded program.
template <class Query, class Get>
void describe(Table& table, Get) {
  table.answer<Query>([](Executable& executable) { return Get{}(*executable.loaded); });
}

}  // namespace

Loaded::Loaded(Client& owner, Placement placement, v1::Signature given, client::Tiered tiers)
    : owner(owner),
      placement(std::move(placement)),
      signature(std::move(given)),
      tiers(std::move(tiers)),
      fingerprint(code().key()),
      parameters(Formats::of_parameters(signature)),
      results(Formats::of_results(signature)) {
  for (const Format& format : results) {
    const Ints& dims = format.type.dims;
    result_elements.push_back(abi_element(format.type.element));
    result_dims.insert(result_dims.end(), dims.begin(), dims.end());
    result_ranks.push_back(dims.size());
  }
}

void serve_executables(Table& table) {
  const auto destroy = [](auto& call) { delete call.subject; };
  table.serve<abi::ExecutableDestroy>(destroy);
  table.serve<abi::LoadedDestroy>(destroy);
  table.answer<abi::LoadedExecutable>([](Executable& self) { return new Executable(self); });
  table.serve<abi::LoadedDelete>([](auto& call) { call.subject->is_deleted = true; });
  table.answer<abi::LoadedIsDeleted>([](Executable& self) { return self.is_deleted; });
  table.answer_with_bytes<abi::LoadedAssignment>(
      [](Executable& self) { return self.loaded->placement.assignment(); });
  table.answer_with_bytes<abi::ExecutableOptions>(
      [](Executable& self) { return self.loaded->placement.options; });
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
  describe<abi::ExecutableResultMemories>(table,
                                          [](L self) { return self.results.memory_kinds(); });
  describe<abi::ExecutableParameterMemories>(table,
                                             [](L self) { return self.parameters.memory_kinds(); });
}

}  // namespace hlod::pjrt
