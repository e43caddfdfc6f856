// The GPUs' memory, and copies to and from it.

#include <algorithm>
#include <cstring>
#include <map>

#include "support/error.h"
#include "tests/cuda/simulator/machine.h"
#include "tests/cuda/simulator/ptx.h"

namespace hlod::simulator {
namespace {

struct Allocation {
  std::span<std::byte> bytes;
  Gpu* gpu;  ///< Null for pinned memory of the host's.
};

std::map<uint64_t, Allocation>& allocations() {
  static auto* const all = new std::map<uint64_t, Allocation>;
  return *all;
}

const Allocation* find_allocation(uint64_t address) {
  const auto after = allocations().upper_bound(address);
  if (after == allocations().begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address - start < allocation.bytes.size() ? &allocation : nullptr;
}

template <class T>
Status fill(Pointer to, T value, size_t count, Handle stream) {
  return call([&] {
    if (to % sizeof(T) != 0) refuse("the address is misaligned");
    Stream::of(stream).submit("fill", [=] {
      std::fill_n(reinterpret_cast<T*>(device_bytes(to, count * sizeof(T))), count, value);
    });
  });
}

}  // namespace

std::span<std::byte> allocation_at(uint64_t address) {
  const Allocation* found = find_allocation(address);
  return found && found->gpu == &running_gpu() ? found->bytes : std::span<std::byte>();
}

std::byte* device_bytes(uint64_t address, size_t bytes, const Gpu& gpu) {
  if (const Allocation* found = find_allocation(address); found && found->gpu == &gpu) {
    const auto rest = found->bytes.subspan(address - pointer_to(found->bytes.data()));
    if (bytes <= rest.size()) return rest.data();
  }
  refuse("{} bytes are not those of GPU {}", bytes, gpu.number);
}

void reserve(size_t bytes) {
  Gpu& gpu = current_gpu();
  if (bytes > gpu.total_bytes - gpu.used_bytes) throw Refusal(kOutOfMemory, "out of memory");
  gpu.used_bytes += bytes;
}

extern "C" {

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call([&] {
    *total = current_gpu().total_bytes;
    *free = *total - current_gpu().used_bytes;
  });
}

Status cuMemAlloc_v2(Pointer* memory, size_t bytes) {
  return call([&] {
    if (bytes == 0) refuse("an allocation cannot be empty");
    reserve(bytes);
    log("allocate");
    auto* start = static_cast<std::byte*>(std::memset(std::aligned_alloc(256, bytes), 0x7f, bytes));
    *memory = pointer_to(start);
    allocations()[*memory] = {{start, bytes}, &current_gpu()};
  });
}

/// The manual says only that this may wait for queued work. So here it does not.
Status cuMemFree_v2(Pointer memory) {
  return call([&] {
    log("free");
    const auto [bytes, gpu] = allocations().at(memory);
    gpu->used_bytes -= bytes.size();
    allocations().erase(memory);
    std::free(bytes.data());
  });
}

Status cuMemHostRegister_v2(void* memory, size_t bytes, unsigned) {
  return call(
      [&] { allocations()[pointer_to(memory)] = {{static_cast<std::byte*>(memory), bytes}}; });
}

Status cuPointerGetAttribute(void* value, int attribute, Pointer pointer) {
  return call([&] {
    const Allocation* found = find_allocation(pointer);
    if (!found || attribute != kMemoryType) refuse("the driver does not know that memory");
    *static_cast<unsigned*>(value) = found->gpu ? 2 : 1;
  });
}

/// Pageable memory is staged before this returns. Pinned memory is read when the stream gets there.
Status cuMemcpyHtoDAsync_v2(Pointer to, const void* from, size_t bytes, Handle stream) {
  return call([&] {
    Stream::of(stream).forbid_capture();
    const bool is_pinned = find_allocation(pointer_to(from)) != nullptr;
    const std::string staged(static_cast<const char*>(from), is_pinned ? 0 : bytes);
    Stream::of(stream).submit("upload", [=] {
      std::memcpy(device_bytes(to, bytes), is_pinned ? from : staged.data(), bytes);
    });
  });
}

Status cuMemcpyDtoHAsync_v2(void* to, Pointer from, size_t bytes, Handle stream) {
  return call([&] {
    Stream::of(stream).forbid_capture();
    Stream::of(stream).submit("download",
                              [=] { std::memcpy(to, device_bytes(from, bytes), bytes); });
  });
}

Status cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, size_t bytes, Handle stream) {
  return cuMemcpyPeerAsync(to, &current_gpu(), from, &current_gpu(), bytes, stream);
}

Status cuMemcpyPeerAsync(Pointer to, Handle to_context, Pointer from, Handle from_context,
                         size_t bytes, Handle stream) {
  return call([&] {
    if (std::max(to, from) - std::min(to, from) < bytes) refuse("a copy overlaps itself");
    Stream::of(stream).submit(to_context == from_context ? "copy" : "peer copy", [=] {
      std::memcpy(device_bytes(to, bytes, *static_cast<Gpu*>(to_context)),
                  device_bytes(from, bytes, *static_cast<Gpu*>(from_context)), bytes);
    });
  });
}

Status cuMemsetD8Async(Pointer to, unsigned char value, size_t count, Handle stream) {
  return fill(to, value, count, stream);
}

Status cuMemsetD32Async(Pointer to, unsigned value, size_t count, Handle stream) {
  return fill(to, value, count, stream);
}

}  // extern "C"

}  // namespace hlod::simulator
