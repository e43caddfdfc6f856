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
  const auto kind = [](MemorySpace&) { return kMemoryKind; };
  table.answer<abi::MemoryKind>(kind);
  table.answer<abi::MemoryName>(kind);
  table.answer<abi::MemoryDebugName>(kind);
  table.answer<abi::MemoryKindId>([](MemorySpace&) { return 0; });
  table.answer<abi::MemoryId>([](MemorySpace& memory) { return memory.device->id; });
  table.answer<abi::MemoryDevices>(
      [](MemorySpace& memory) { return std::span(&memory.device, 1); });
}

}  // namespace

MemorySpace::MemorySpace(Device* device) : methods(&kMethods), device(device) {}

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
  table.answer<abi::DeviceMemories>([](Device& device) { return std::span(&device.memory, 1); });
  table.answer<abi::DeviceAttributes>([](Device&) { return abi::Counted<abi::Option>{}; });
  table.serve<abi::DeviceLiveAttributes>([](auto& call) {
    call.answer = {};
    call.owner = nullptr;
    call.release = [](void*) {};
  });
  serve_memories(table);
}

}  // namespace hlod::pjrt
