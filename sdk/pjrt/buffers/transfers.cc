// The calls that create a buffer or copy one: from the host, to the host, and between devices.
#include <algorithm>
#include <cstring>

#include "runtime/cpu/memory.h"
#include "runtime/cuda/device.h"
#include "runtime/kernels/odometer.h"
#include "sdk/pjrt/buffers/buffer.h"
#include "sdk/pjrt/devices/device.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/table.h"
#include "support/error.h"

namespace hlod::pjrt {
namespace {

Ints dense_byte_strides(const ArrayType& type) {
  Ints strides = row_major_strides(type.dims);
  for (int64_t& stride : strides) stride *= byte_size(type.element);
  return strides;
}

Ints byte_strides(const ArrayType& type, const abi::Layout* layout) {
  if (!layout) return dense_byte_strides(type);
  const IntSpan numbers = layout->numbers.span();
  if (layout->kind == abi::Layout::strided) return {numbers.begin(), numbers.end()};
  if (layout->tiles > 0) refuse("not supported: tiled layouts");
  Ints strides(type.rank());
  int64_t stride = byte_size(type.element);
  for (const int64_t dim : numbers) {
    strides.at(dim) = stride;
    stride *= type.dims[dim];
  }
  return strides;
}

void copy_array(const ArrayType& type, std::byte* to, IntSpan to_strides, const std::byte* from,
                IntSpan from_strides) {
  if (type.elements() == 0) return;
  // The last dimensions are copied as one run of bytes, as far as both arrays are dense in them.
  int rank = type.rank();
  int64_t run = byte_size(type.element);
  while (rank > 0 && (type.dims[rank - 1] == 1 ||
                      (to_strides[rank - 1] == run && from_strides[rank - 1] == run))) {
    run *= type.dims[--rank];
  }
  const IntSpan outer = IntSpan(type.dims).first(rank);
  Ints point(rank);
  do {
    int64_t to_offset = 0, from_offset = 0;
    for (int d = 0; d < rank; ++d) {
      to_offset += point[d] * to_strides[d];
      from_offset += point[d] * from_strides[d];
    }
    std::memcpy(to + to_offset, from + from_offset, run);
  } while (advance(point.data(), outer));
}

Device* local(Device* device) {
  if (!device->is_local()) refuse("{} belongs to another process", device->name);
  return device;
}

/// A call names either a memory space or a device.
Device* destination_of(const auto& call) {
  if (!call.memory && !call.device) fail(Fault::usage, "a buffer needs a device or a memory space");
  return local(call.memory ? call.memory->device : call.device);
}

void copy_from_host(abi::BufferFromHost& call) {
  const IntSpan dims = call.dims.span();
  ArrayType type{element_of(call.element), {dims.begin(), dims.end()}};
  const Ints dense = dense_byte_strides(type);
  const IntSpan strides = call.byte_strides.size > 0 ? call.byte_strides.span() : dense;
  const bool is_narrow = info(type.element).bits == 4;
  Memory memory;
  if (residence() == Residence::host || is_narrow || !std::ranges::equal(strides, dense)) {
    memory = allocate(type.bytes());
    copy_array(type, memory.get(), dense, static_cast<const std::byte*>(call.data), strides);
  }
  if (is_narrow) {
    for (std::byte& byte : std::span(memory.get(), type.bytes())) byte &= std::byte{0xf};
  }
  if (residence() == Residence::gpu) {
    memory = cuda::upload(memory ? memory.get() : call.data, type.bytes());
  }
  call.answer = new Buffer(std::move(type), destination_of(call), std::move(memory));
  call.done = finished();
}

void read(const Buffer& buffer, std::byte* to, const Ints& strides) {
  const Ints dense = dense_byte_strides(buffer.type);
  Storage from = buffer.share();
  if (residence() == Residence::gpu) {
    if (strides == dense) return cuda::download(to, from.get(), buffer.type.bytes());
    Storage copy = allocate(buffer.type.bytes());
    cuda::download(copy.get(), from.get(), buffer.type.bytes());
    from = std::move(copy);
  }
  copy_array(buffer.type, to, strides, from.get(), dense);
}

void copy_to_host(abi::BufferToHost& call) {
  const ArrayType& type = call.subject->type;
  if (!call.destination) {
    call.room = type.bytes();
  } else if (call.room < type.bytes()) {
    refuse("{} does not fit in {} bytes", to_string(type), call.room);
  } else {
    read(*call.subject, static_cast<std::byte*>(call.destination), byte_strides(type, call.layout));
  }
  call.done = finished();
}

Buffer* create_uninitialized(const abi::BufferCreate& call) {
  const IntSpan dims = call.dims.span();
  ArrayType type{element_of(call.element), {dims.begin(), dims.end()}};
  Memory memory =
      residence() == Residence::gpu ? cuda::allocate(type.bytes()) : allocate(type.bytes());
  return new Buffer(std::move(type), destination_of(call), std::move(memory));
}

}  // namespace

void serve_transfers(Table& table) {
  table.serve<abi::BufferCreate>([](auto& call) { call.answer = create_uninitialized(call); });
  table.serve<abi::BufferFromHost>([](auto& call) { copy_from_host(call); });
  table.serve<abi::BufferToHost>([](auto& call) { copy_to_host(call); });
  table.serve<abi::BufferCopyToDevice>(
      [](auto& call) { call.answer = call.subject->copy_to(local(call.question)).release(); });
  table.serve<abi::BufferCopyToMemory>([](auto& call) {
    call.answer = call.subject->copy_to(local(call.question->device)).release();
  });
}

}  // namespace hlod::pjrt
