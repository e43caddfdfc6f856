#pragma once

#include <memory>
#include <mutex>

#include "runtime/abi/array_type.h"
#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

/// An array's bytes. They never change while they have more than one owner, so a copy to another
/// device shares them.
using Storage = std::shared_ptr<std::byte[]>;

/// An array on a device: dense and row-major. It may be used from many threads.
struct Buffer {
  Buffer(ArrayType type, Device* device, Storage storage)
      : type(std::move(type)), device(device), storage_(std::move(storage)) {}

  /// Refuses a buffer that has been deleted.
  Storage share() const;
  /// Keeps the bytes as they are, even if the buffer is deleted, until as many calls of unpin().
  void pin();
  void unpin();

  void erase();
  /// Undoes erase(), given what share() gave before it.
  void restore(Storage storage);
  bool is_deleted() const;

  const ArrayType type;
  Device* const device;

 private:
  mutable std::mutex mutex_;
  Storage storage_, pinned_;
  int pins_ = 0;
};

abi::Element abi_element(ElementType type);

}  // namespace hlod::pjrt
