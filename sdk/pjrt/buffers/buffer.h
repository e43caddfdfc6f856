// An array on a device, which PJRT calls a buffer.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/abi/array_type.h"
#include "sdk/pjrt/abi.h"
#include "sdk/pjrt/buffers/storage.h"

namespace hlod::pjrt {

class Usage;

/// A buffer is dense. It may be used from many threads, and before its bytes have been written.
struct Buffer {
  Buffer(ArrayType type, MemorySpace* memory, Storage storage, Ints minor_to_major = {});
  ~Buffer();

  /// Returns another owner of the bytes. It refuses a buffer that has been deleted.
  Storage share() const;
  /// Does the same if the buffer has this layout, and otherwise returns a copy that has it.
  Storage share_as(const Ints& wanted_minor_to_major) const;
  /// Unless it is for another GPU, the copy shares the bytes until either may be written.
  std::unique_ptr<Buffer> copy_to(MemorySpace* destination);
  /// Frameworks wait for the buffer only after they have asked for its address, and some hold
  /// Python's GIL as they ask. So this waits for a queued run only briefly.
  void* address();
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
  MemorySpace* const memory;
  const Ints minor_to_major;  ///< The order of the dimensions in the bytes. Row-major is empty.

 private:
  /// The caller holds the lock.
  const Storage& storage() const;
  /// Like share(), but the bytes have their address.
  Storage share_placed();

  const int64_t size_ = type.bytes();
  Usage& usage_;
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
