#include "sdk/pjrt/buffers/buffer.h"

#include <algorithm>
#include <utility>

#include "runtime/cpu/memory.h"
#include "runtime/cuda/memory.h"
#include "sdk/pjrt/buffers/usage.h"
#include "sdk/pjrt/devices/device.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/dispatch/gpu_work.h"
#include "sdk/pjrt/dispatch/pace.h"
#include "sdk/pjrt/event.h"
#include "sdk/pjrt/layouts/layout.h"
#include "sdk/pjrt/layouts/strided_copy.h"
#include "sdk/pjrt/table.h"
#include "support/error.h"

namespace hlod::pjrt {
namespace {

/// PJRT numbers the element types in this order.
constexpr std::string_view kElementNames[] = {
    "invalid",    "pred",   "s8",       "s16",           "s32",
    "s64",        "u8",     "u16",      "u32",           "u64",
    "f16",        "f32",    "f64",      "bf16",          "c64",
    "c128",       "f8e5m2", "f8e4m3fn", "f8e4m3b11fnuz", "f8e5m2fnuz",
    "f8e4m3fnuz", "s4",     "u4",       "token",         "s2",
    "u2",         "f8e4m3", "f8e3m4",   "f8e8m0fnu",     "f4e2m1fn",
    "s1",         "u1",     "f6e2m3fn", "f6e3m2fn",      "f8e5m3fnu"};

/// The address of a queued run's result is known once the run has ended. Whoever asks sooner waits
/// for this long, and then gets the address of a copy that the run will make. The wait lasts for
/// longer than that copy by far, yet is short enough for Ctrl-C to take effect.
std::chrono::nanoseconds patience_for_address(int64_t bytes) {
  return std::chrono::milliseconds(100) + bytes * std::chrono::nanoseconds(10);
}

Event* when_ready(const Buffer& buffer) {
  caller_is_back();
  try {
    const Storage bytes = buffer.share();
    if (residence() == Residence::host) return event_for(bytes->written);
    const cuda::UseDevice device(buffer.memory->device->local_id);
    return event_for(when_gpu_is_done());
  } catch (const Error&) {  // Frameworks abort if this call fails, so the event fails instead.
    const auto failed = std::make_shared<Completion>();
    failed->finish(std::unique_ptr<Status>(current_failure()));
    return event_for(failed);
  }
}

}  // namespace

ElementType element_of(abi::Element element) {
  const auto number = static_cast<size_t>(element);
  const std::string_view name = kElementNames[number < std::size(kElementNames) ? number : 0];
  const std::optional<ElementType> type = type_named(name);
  if (!type) refuse("not supported: arrays of type {}", name);
  return *type;
}

Buffer::Buffer(ArrayType type, MemorySpace* memory, Storage storage, Ints minor_to_major)
    : type(std::move(type)),
      memory(memory),
      minor_to_major(std::move(minor_to_major)),
      usage_(Usage::of(*memory->device)),
      storage_(std::move(storage)) {
  usage_.add(size_);
}

Buffer::~Buffer() {
  if (storage_) usage_.remove(size_);
}

const Storage& Buffer::storage() const {
  if (!storage_) refuse("the {} buffer has been deleted or donated", to_string(type));
  return storage_;
}

Storage Buffer::share() const {
  const std::lock_guard lock(mutex_);
  return storage();
}

Storage Buffer::share_as(const Ints& wanted_minor_to_major) const {
  if (wanted_minor_to_major == minor_to_major) return share();
  const auto reorder = [type = type, wanted = byte_strides(type, wanted_minor_to_major),
                        own = byte_strides(type, minor_to_major)](std::byte* to,
                                                                  const std::byte* from) {
    copy_array(type, to, wanted, from, own);
  };
  if (residence() == Residence::host) return derive(share(), size_, reorder);
  const cuda::UseDevice device(memory->device->local_id);
  const Memory before = allocate(size_), after = allocate(size_);
  cuda::download(before.get(), share()->data, size_);
  reorder(after.get(), before.get());
  return std::make_shared<Bytes>(cuda::upload(after.get(), size_));
}

std::unique_ptr<Buffer> Buffer::copy_to(MemorySpace* destination) {
  const std::lock_guard lock(mutex_);
  if (const int source = memory->device->local_id; residence() == Residence::gpu) {
    const cuda::UseDevice device(destination->device->local_id);
    if (!cuda::shares_gpu_with(source)) {
      Storage bytes =
          std::make_shared<Bytes>(cuda::fetch_from_device(source, storage()->data, size_));
      return std::make_unique<Buffer>(type, destination, std::move(bytes), minor_to_major);
    }
  }
  const bool may_change = is_writable_ || storage()->is_borrowed();
  auto copy = std::make_unique<Buffer>(
      type, destination, may_change ? duplicate(storage(), size_) : storage(), minor_to_major);
  if (!may_change) copy->is_shared_with_copy_ = is_shared_with_copy_ = true;
  return copy;
}

Storage Buffer::share_placed() {
  caller_is_back();
  Storage bytes = share();
  if (bytes->has_address() || bytes->written->wait_for(patience_for_address(size_))) return bytes;
  const std::lock_guard lock(mutex_);
  if (storage() == bytes) storage_ = duplicate(bytes, size_);
  return storage_;
}

void* Buffer::address() { return share_placed()->data; }

void* Buffer::writable_address() {
  if (void* placed = address(); residence() == Residence::gpu) return placed;
  const std::lock_guard lock(mutex_);
  if (is_shared_with_copy_ && storage().use_count() > 1) storage_ = duplicate(storage_, size_);
  is_shared_with_copy_ = false;
  is_writable_ = true;
  return storage()->data;
}

void Buffer::pin() {
  Storage bytes = share_placed();
  const std::lock_guard lock(mutex_);
  if (pinned_.empty() || pinned_.back() != bytes) pinned_.push_back(std::move(bytes));
  ++pins_;
}

// Returning borrowed bytes calls the framework, so these two let go of them outside the lock.

void Buffer::unpin() {
  std::vector<Storage> released;
  const std::lock_guard lock(mutex_);
  if (--pins_ == 0) released.swap(pinned_);
}

void Buffer::erase() {
  Storage released;
  const std::lock_guard lock(mutex_);
  released.swap(storage_);
  if (released) usage_.remove(size_);
}

void Buffer::restore(Storage storage) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(storage_, std::move(storage))) usage_.add(size_);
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
  table.serve<abi::BufferDestroy>([](auto& call) { delete call.subject; });
  table.serve<abi::BufferDelete>([](auto& call) { call.subject->erase(); });
  table.answer<abi::BufferIsDeleted>([](Buffer& buffer) { return buffer.is_deleted(); });
  table.answer<abi::BufferReady>([](Buffer& buffer) { return when_ready(buffer); });

  const auto dims = [](Buffer& buffer) { return IntSpan(buffer.type.dims); };
  table.answer<abi::BufferDims>(dims);
  table.answer<abi::BufferUnpaddedDims>(dims);
  table.answer<abi::BufferDynamicDims>([](Buffer&) { return abi::List<size_t>{}; });
  table.answer<abi::BufferElement>([](Buffer& buffer) { return abi_element(buffer.type.element); });
  table.answer<abi::BufferBytes>([](Buffer& buffer) { return buffer.type.bytes(); });
  table.answer<abi::BufferDevice>([](Buffer& buffer) { return buffer.memory->device; });
  table.answer<abi::BufferMemory>([](Buffer& buffer) { return buffer.memory; });

  // These let a framework use a buffer's bytes in place, as np.asarray does.
  table.answer<abi::BufferIsOnCpu>([](Buffer&) { return residence() == Residence::host; });
  table.answer<abi::BufferAddress>([](Buffer& buffer) { return buffer.writable_address(); });
  table.answer<abi::BufferPinnedAddress>([](Buffer& buffer) { return buffer.address(); });
  table.serve<abi::BufferPin>([](auto& call) { call.subject->pin(); });
  table.serve<abi::BufferUnpin>([](auto& call) { call.subject->unpin(); });

  table.serve<abi::DeviceUsage>([](auto& call) { Usage::of(*call.subject).report(call); });
  table.serve<abi::DeviceClearUsage>([](auto& call) { Usage::of(*call.subject).clear(); });
}

}  // namespace hlod::pjrt
