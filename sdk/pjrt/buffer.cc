#include "sdk/pjrt/buffer.h"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/memory.h"
#include "runtime/cuda/device.h"
#include "runtime/kernels/odometer.h"
#include "sdk/pjrt/device.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/table.h"
#include "sdk/pjrt/target.h"
#include "support/error.h"

namespace hlod::pjrt {
namespace {

/// In PJRT's order.
constexpr std::string_view kElementNames[] = {
    "invalid",    "pred",   "s8",       "s16",           "s32",
    "s64",        "u8",     "u16",      "u32",           "u64",
    "f16",        "f32",    "f64",      "bf16",          "c64",
    "c128",       "f8e5m2", "f8e4m3fn", "f8e4m3b11fnuz", "f8e5m2fnuz",
    "f8e4m3fnuz", "s4",     "u4",       "token",         "s2",
    "u2",         "f8e4m3", "f8e3m4",   "f8e8m0fnu",     "f4e2m1fn",
    "s1",         "u1",     "f6e2m3fn", "f6e3m2fn"};

ElementType element_of(abi::Element element) {
  const auto number = static_cast<size_t>(element);
  const std::string_view name = kElementNames[number < std::size(kElementNames) ? number : 0];
  const std::optional<ElementType> type = type_named(name);
  if (!type) refuse("not supported: arrays of type {}", name);
  return *type;
}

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
  // The last dimensions, as far as both sides are dense, move as one run.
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
  call.answer = new Buffer(std::move(type), local(call.memory ? call.memory->device : call.device),
                           std::move(memory));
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

Event* when_ready() {
  if (residence() == Residence::gpu) cuda::synchronize();
  return finished();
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

Buffer* copy_to(const Buffer& buffer, Device* device) {
  return new Buffer(buffer.type, local(device), buffer.share());
}

}  // namespace

Storage Buffer::share() const {
  const std::lock_guard lock(mutex_);
  if (!storage_) refuse("the {} buffer has been deleted or donated", to_string(type));
  return storage_;
}

void Buffer::pin() {
  Storage storage = share();
  const std::lock_guard lock(mutex_);
  pinned_ = std::move(storage);
  ++pins_;
}

void Buffer::unpin() {
  const std::lock_guard lock(mutex_);
  if (--pins_ == 0) pinned_.reset();
}

void Buffer::erase() {
  const std::lock_guard lock(mutex_);
  storage_.reset();
}

void Buffer::restore(Storage storage) {
  const std::lock_guard lock(mutex_);
  storage_ = std::move(storage);
}

bool Buffer::is_deleted() const {
  const std::lock_guard lock(mutex_);
  return !storage_;
}

abi::Element abi_element(ElementType type) {
  return static_cast<abi::Element>(std::ranges::find(kElementNames, info(type).name) -
                                   kElementNames);
}

void serve_buffers(Table& table) {
  table.serve<abi::BufferFromHost>([](auto& call) { copy_from_host(call); });
  table.serve<abi::BufferToHost>([](auto& call) { copy_to_host(call); });
  table.serve<abi::BufferCopyToDevice>(
      [](auto& call) { call.answer = copy_to(*call.subject, call.question); });
  table.serve<abi::BufferCopyToMemory>(
      [](auto& call) { call.answer = copy_to(*call.subject, call.question->device); });
  table.serve<abi::BufferDestroy>([](auto& call) { delete call.subject; });
  table.serve<abi::BufferDelete>([](auto& call) { call.subject->erase(); });
  table.answer<abi::BufferIsDeleted>([](Buffer& buffer) { return buffer.is_deleted(); });
  table.answer<abi::BufferReady>([](Buffer&) { return when_ready(); });

  const auto dims = [](Buffer& buffer) { return IntSpan(buffer.type.dims); };
  table.answer<abi::BufferDims>(dims);
  table.answer<abi::BufferUnpaddedDims>(dims);
  table.answer<abi::BufferDynamicDims>([](Buffer&) { return abi::List<size_t>{}; });
  table.answer<abi::BufferElement>([](Buffer& buffer) { return abi_element(buffer.type.element); });
  table.answer<abi::BufferBytes>([](Buffer& buffer) { return buffer.type.bytes(); });
  table.answer<abi::BufferDevice>([](Buffer& buffer) { return buffer.device; });
  table.answer<abi::BufferMemory>([](Buffer& buffer) { return buffer.device->memory; });

  // With these, NumPy views a result where it lies.
  const auto address = [](Buffer& buffer) { return buffer.share().get(); };
  table.answer<abi::BufferIsOnCpu>([](Buffer&) { return residence() == Residence::host; });
  table.answer<abi::BufferAddress>(address);
  table.answer<abi::BufferPinnedAddress>(address);
  table.serve<abi::BufferPin>([](auto& call) { call.subject->pin(); });
  table.serve<abi::BufferUnpin>([](auto& call) { call.subject->unpin(); });
}

}  // namespace hlod::pjrt
