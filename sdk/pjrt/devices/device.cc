#include "sdk/pjrt/devices/device.h"

#include <fmt/core.h>

#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

void* find_framework_data(MemorySpace* memory, const void* key) {
  const std::lock_guard lock(memory->mutex);
  const auto found = memory->framework_data.find(key);
  return found == memory->framework_data.end() ? nullptr : found->second.get();
}

void keep_framework_data(MemorySpace* memory, const void* key, void* data, void (*release)(void*)) {
  const std::lock_guard lock(memory->mutex);
  memory->framework_data[key].reset(data, release ? release : [](void*) {});
}

constexpr abi::MemoryMethods kMethods = {{sizeof(abi::MemoryMethods)},
                                         sizeof(const abi::MemoryMethods*),
                                         find_framework_data,
                                         keep_framework_data};

void serve_memories(Table& table) {
  const auto name = [](MemorySpace& memory) { return abi::Text(memory.name); };
  table.answer<abi::MemoryName>(name);
  table.answer<abi::MemoryDebugName>(name);
  table.answer<abi::MemoryKind>([](MemorySpace& memory) { return kMemoryKinds[memory.kind]; });
  table.answer<abi::MemoryKindId>([](MemorySpace& memory) { return memory.kind; });
  table.answer<abi::MemoryId>([](MemorySpace& memory) {
    return memory.device->id * static_cast<int>(kMemoryKinds.size()) + memory.kind;
  });
  table.answer<abi::MemoryDevices>(
      [](MemorySpace& memory) { return std::span(&memory.device, 1); });
}

}  // namespace

MemorySpace::MemorySpace(Device* device, int kind)
    : methods(&kMethods),
      device(device),
      kind(kind),
      name(fmt::format("HlodMemory(device={}, kind={})", device->id, kMemoryKinds[kind])) {}

Device::Device(int id, int process, int local_id)
    : id(id), process(process), local_id(local_id), name(fmt::format("HlodDevice(id={})", id)) {}

void serve_devices(Table& table) {
  const auto name = [](Device& device) { return abi::Text(device.name); };
  table.answer<abi::DeviceName>(name);
  table.answer<abi::DeviceDebugName>(name);
  table.answer<abi::DeviceDescription>([](Device& device) { return &device; });
  table.answer<abi::DeviceId>([](Device& device) { return device.id; });
  table.answer<abi::DeviceProcess>([](Device& device) { return device.process; });
  table.answer<abi::DeviceKind>([](Device&) { return kPlatform; });
  table.answer<abi::DeviceIsLocal>([](Device& device) { return device.is_local(); });
  table.answer<abi::DeviceLocalId>([](Device& device) { return device.local_id; });
  table.answer<abi::DeviceDefaultMemory>([](Device& device) { return device.memory; });
  table.answer<abi::DeviceMemories>([](Device& device) { return std::span(device.memories); });
  table.answer<abi::DeviceAttributes>([](Device&) { return abi::Counted<abi::Option>{}; });
  table.serve<abi::DeviceLiveAttributes>([](auto& call) {
    call.answer = {};
    call.owner = nullptr;
    call.release = [](void*) {};
  });
  serve_memories(table);
}

}  // namespace hlod::pjrt
