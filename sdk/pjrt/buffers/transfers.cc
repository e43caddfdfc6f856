// The calls that create a buffer or copy one: from the host, to the host, and between devices.
#include "runtime/cpu/memory.h"
#include "runtime/cuda/memory.h"
#include "sdk/pjrt/buffers/buffer.h"
#include "sdk/pjrt/devices/device.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/dispatch/pace.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/layouts/layout.h"
#include "sdk/pjrt/layouts/strided_copy.h"
#include "sdk/pjrt/table.h"
#include "support/error.h"

namespace hlod::pjrt {
namespace {

/// XLA's CPU backend borrows a host's array only if it has this alignment. Borrowing more would
/// break the programs that change an array after they have passed it.
constexpr uintptr_t kBorrowedAlignment = 64;

/// Reads the layout that a client asks a buffer to have.
Ints order_of(const ArrayType& type, const abi::Layout* layout) {
  if (!layout) return {};
  if (layout->kind == abi::Layout::strided) refuse("not supported: a buffer's layout as strides");
  if (layout->tiles > 0) refuse("not supported: tiled layouts");
  return checked_order(type, layout->numbers.span());
}

IntSpan checked_strides(const ArrayType& type, IntSpan strides) {
  if (std::ssize(strides) != type.rank()) {
    refuse("{} cannot have {} strides", to_string(type), strides.size());
  }
  return strides;
}

/// Reads the layout of an array in a client's own memory.
Ints strides_of(const ArrayType& type, const abi::Layout* layout) {
  if (!layout || layout->kind != abi::Layout::strided) {
    return byte_strides(type, order_of(type, layout));
  }
  const IntSpan strides = checked_strides(type, layout->numbers.span());
  return {strides.begin(), strides.end()};
}

/// A call names either a memory space or a device.
MemorySpace* destination_of(const auto& call) {
  if (call.holds(call.memory) && call.memory) return call.memory;
  if (!call.device) fail(Fault::usage, "a buffer needs a device or a memory space");
  return call.device->memory;
}

ArrayType type_of(const auto& call) {
  const IntSpan dims = call.dims.span();
  return {element_of(call.element), {dims.begin(), dims.end()}};
}

bool is_aligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % kBorrowedAlignment == 0;
}

/// Returns whether two lists of strides put every element in the same place.
bool are_alike(const ArrayType& type, IntSpan first, IntSpan second) {
  for (int d = 0; d < type.rank(); ++d) {
    if (type.dims[d] > 1 && first[d] != second[d]) return false;
  }
  return true;
}

Memory copy_from_host(const ArrayType& type, const void* data, IntSpan strides, IntSpan dense) {
  const bool is_narrow = is_sub_byte(type.element);
  Memory memory;
  if (residence() == Residence::host || is_narrow || !are_alike(type, strides, dense)) {
    memory = allocate(type.bytes());
    copy_array(type, memory.get(), dense, static_cast<const std::byte*>(data), strides);
  }
  if (is_narrow) {
    const auto mask = static_cast<std::byte>(value_mask(type.element));
    for (std::byte& byte : std::span(memory.get(), type.bytes())) byte &= mask;
  }
  if (residence() == Residence::host) return memory;
  return cuda::upload(memory ? memory.get() : data, type.bytes());
}

void take_from_host(abi::BufferFromHost& call) {
  const cuda::UseDevice device(destination_of(call)->device->local_id);
  ArrayType type = type_of(call);
  Ints order = order_of(type, call.layout);
  const Ints dense = byte_strides(type, order);
  const Ints row_major = call.byte_strides.size > 0 ? Ints() : byte_strides(type, {});
  const IntSpan strides =
      call.byte_strides.size > 0 ? checked_strides(type, call.byte_strides.span()) : row_major;
  const bool borrows = call.loan >= abi::Loan::buffer && residence() == Residence::host &&
                       is_aligned(call.data) && type.elements() > 0 && !is_sub_byte(type.element) &&
                       are_alike(type, strides, dense);
  const Done returned = borrows ? std::make_shared<Completion>() : nullptr;
  Storage storage = borrows
                        ? std::make_shared<Bytes>(call.data, returned)
                        : std::make_shared<Bytes>(copy_from_host(type, call.data, strides, dense));
  call.answer =
      new Buffer(std::move(type), destination_of(call), std::move(storage), std::move(order));
  call.done = event_for(returned);
}

/// The buffer shows whatever the client's memory holds, and no run writes to it.
Buffer* view(const abi::BufferView& call) {
  ArrayType type = type_of(call);
  if (residence() == Residence::gpu) refuse("not supported: views of a GPU's memory");
  if (is_sub_byte(type.element) ||
      !are_alike(type, strides_of(type, call.layout), byte_strides(type, {}))) {
    refuse("a view must be row-major and have whole bytes for elements, but this {} does not",
           to_string(type));
  }
  if (!is_aligned(call.data)) {  // JAX looks for these words.
    refuse("the {} at {} is not aligned to {} bytes", to_string(type), call.data,
           kBorrowedAlignment);
  }
  const auto returned = std::make_shared<Completion>();
  auto* buffer = new Buffer(std::move(type), destination_of(call),
                            std::make_shared<Bytes>(call.data, returned));
  if (call.release) {
    returned->then([release = call.release, data = call.data, context = call.context] {
      release(data, context);
    });
  }
  return buffer;
}

/// Frameworks call this while they hold Python's GIL, so it does not wait for a queued run.
Done read(const Buffer& buffer, std::byte* to, Ints strides) {
  caller_is_back();
  Ints dense = byte_strides(buffer.type, buffer.minor_to_major);
  Storage from = buffer.share();
  if (residence() == Residence::gpu) {
    const cuda::UseDevice device(buffer.memory->device->local_id);
    Memory staged = strides == dense ? nullptr : allocate(buffer.type.bytes());
    cuda::download(staged ? staged.get() : to, from->data, buffer.type.bytes());
    if (!staged) return nullptr;
    from = std::make_shared<Bytes>(std::move(staged));
  }
  when_written(from,
               [type = buffer.type, to, strides = std::move(strides), dense = std::move(dense)](
                   const std::byte* bytes) { copy_array(type, to, strides, bytes, dense); });
  return from->written;
}

void copy_to_host(abi::BufferToHost& call) {
  const ArrayType& type = call.subject->type;
  Done done;
  if (!call.destination) {
    call.room = type.bytes();
  } else if (call.room < type.bytes()) {
    refuse("{} does not fit in {} bytes", to_string(type), call.room);
  } else {
    done = read(*call.subject, static_cast<std::byte*>(call.destination),
                call.layout ? strides_of(type, call.layout)
                            : byte_strides(type, call.subject->minor_to_major));
  }
  call.done = event_for(done);
}

Buffer* create_uninitialized(const abi::BufferCreate& call) {
  ArrayType type = type_of(call);
  Ints order = order_of(type, call.layout);
  const cuda::UseDevice device(destination_of(call)->device->local_id);
  Memory memory =
      residence() == Residence::gpu ? cuda::allocate(type.bytes()) : allocate(type.bytes());
  return new Buffer(std::move(type), destination_of(call),
                    std::make_shared<Bytes>(std::move(memory)), std::move(order));
}

}  // namespace

void serve_transfers(Table& table) {
  table.serve<abi::BufferCreate>([](auto& call) { call.answer = create_uninitialized(call); });
  table.serve<abi::BufferFromHost>([](auto& call) { take_from_host(call); });
  table.serve<abi::BufferView>([](auto& call) { call.answer = view(call); });
  table.serve<abi::BufferToHost>([](auto& call) { copy_to_host(call); });
  table.serve<abi::BufferCopyToDevice>(
      [](auto& call) { call.answer = call.subject->copy_to(call.question->memory).release(); });
  table.serve<abi::BufferCopyToMemory>(
      [](auto& call) { call.answer = call.subject->copy_to(call.question).release(); });
}

}  // namespace hlod::pjrt
