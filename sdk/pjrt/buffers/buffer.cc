#include "sdk/pjrt/buffers/buffer.h"

#include <algorithm>

#include "runtime/cpu/memory.h"
#include "runtime/cuda/device.h"
#include "sdk/pjrt/devices/device.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/event.h"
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
    "s1",         "u1",     "f6e2m3fn", "f6e3m2fn"};

Storage duplicate(const Storage& bytes, const ArrayType& type) {
  Storage copy = allocate(type.bytes());
  std::copy_n(bytes.get(), type.bytes(), copy.get());
  return copy;
}

Event* when_ready() {
  if (residence() == Residence::gpu) cuda::synchronize();
  return finished();
}

}  // namespace

ElementType element_of(abi::Element element) {
  const auto number = static_cast<size_t>(element);
  const std::string_view name = kElementNames[number < std::size(kElementNames) ? number : 0];
  const std::optional<ElementType> type = type_named(name);
  if (!type) refuse("not supported: arrays of type {}", name);
  return *type;
}

Storage Buffer::share() const {
  const std::lock_guard lock(mutex_);
  if (!storage_) refuse("the {} buffer has been deleted or donated", to_string(type));
  return storage_;
}

std::unique_ptr<Buffer> Buffer::copy_to(Device* destination) {
  const Storage bytes = share();
  const std::lock_guard lock(mutex_);
  if (is_writable_) return std::make_unique<Buffer>(type, destination, duplicate(bytes, type));
  auto copy = std::make_unique<Buffer>(type, destination, bytes);
  copy->is_shared_with_copy_ = is_shared_with_copy_ = true;
  return copy;
}

void* Buffer::writable_address() {
  if (void* address = share().get(); residence() == Residence::gpu) return address;
  const std::lock_guard lock(mutex_);
  if (is_shared_with_copy_ && storage_.use_count() > 1) storage_ = duplicate(storage_, type);
  is_shared_with_copy_ = false;
  is_writable_ = true;
  return storage_.get();
}

void Buffer::pin() {
  Storage storage = share();
  const std::lock_guard lock(mutex_);
  if (pinned_.empty() || pinned_.back() != storage) pinned_.push_back(std::move(storage));
  ++pins_;
}

void Buffer::unpin() {
  const std::lock_guard lock(mutex_);
  if (--pins_ == 0) pinned_.clear();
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

  // These let a framework use a buffer's bytes in place, as np.asarray does.
  table.answer<abi::BufferIsOnCpu>([](Buffer&) { return residence() == Residence::host; });
  table.answer<abi::BufferAddress>([](Buffer& buffer) { return buffer.writable_address(); });
  table.answer<abi::BufferPinnedAddress>([](Buffer& buffer) { return buffer.share().get(); });
  table.serve<abi::BufferPin>([](auto& call) { call.subject->pin(); });
  table.serve<abi::BufferUnpin>([](auto& call) { call.subject->unpin(); });
}

}  // namespace hlod::pjrt
