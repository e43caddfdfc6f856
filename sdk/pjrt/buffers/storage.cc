#include "sdk/pjrt/buffers/storage.h"

#include <algorithm>

namespace hlod::pjrt {

Bytes::Bytes(const void* lent, Done returned)
    : data(static_cast<std::byte*>(const_cast<void*>(lent))), returned(std::move(returned)) {}

Bytes::~Bytes() {
  if (returned) returned->finish();
}

void when_written(const Storage& storage, std::function<void(const std::byte*)> read) {
  if (!storage->written) return read(storage->data);
  storage->written->extend([storage, read = std::move(read)] { read(storage->data); });
}

Storage derive(const Storage& source, size_t size,
               std::function<void(std::byte* to, const std::byte* from)> fill) {
  auto derived = std::make_shared<Bytes>(allocate(size));
  derived->written = source->written;
  when_written(source, [derived, fill = std::move(fill)](const std::byte* from) {
    fill(derived->data, from);
  });
  return derived;
}

Storage duplicate(const Storage& source, size_t size) {
  return derive(source, size,
                [size](std::byte* to, const std::byte* from) { std::copy_n(from, size, to); });
}

}  // namespace hlod::pjrt
