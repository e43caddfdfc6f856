// An array on a device, which PJRT calls a buffer.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/abi/array_type.h"
#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

/// An array's bytes. A run never overwrites them while they have more than one owner.
using Storage = std::shared_ptr<std::byte[]>;

/// A buffer is dense and row-major. It may be used from many threads.
struct Buffer {
  Buffer(ArrayType type, Device* device, Storage storage)
      : type(std::move(type)), device(device), storage_(std::move(storage)) {}

  /// Returns another owner of the bytes. It refuses a buffer that has been deleted.
  Storage share() const;
  /// All devices have the same memory, so the copy shares the bytes until either may be written.
  std::unique_ptr<Buffer> copy_to(Device* destination);
  /// Some frameworks write through this address if the buffer is in the host's memory.
  void* writable_address();

  /// Keeps the bytes as they are, even if the buffer is deleted, until as many calls of unpin().
  void pin();
  void unpin();

  void erase();
  /// Undoes erase(), given what share() returned before it.
  void restore(Storage storage);
  bool is_deleted() const;

  const ArrayType type;
  Device* const device;

 private:
  mutable std::mutex mutex_;
  Storage storage_;
  std::vector<Storage> pinned_;
  int pins_ = 0;
  bool is_shared_with_copy_ = false;
  bool is_writable_ = false;  ///< Whether writable_address() has been called.
};

/// These convert between PJRT's numbers for element types and hlod's.
ElementType element_of(abi::Element element);
abi::Element abi_element(ElementType type);

}  // namespace hlod::pjrt
