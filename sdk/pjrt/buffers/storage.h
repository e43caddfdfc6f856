// The bytes of an array, which buffers and runs share.
#pragma once

#include <functional>
#include <memory>

#include "runtime/cpu/memory.h"
#include "sdk/pjrt/dispatch/completion.h"

namespace hlod::pjrt {

/// A run overwrites the bytes only if they are the plugin's own, and it is their only owner.
struct Bytes {
  explicit Bytes(Memory own) : data(own.get()), memory(std::move(own)) {}
  /// Borrows a client's array. `returned` is finished when nothing uses it any more.
  Bytes(const void* lent, Done returned);
  /// Stands for a result of a queued run. The run allocates it only when it starts, so a long queue
  /// needs no more memory than the same calls do one at a time.
  explicit Bytes(Done run) : written(std::move(run)), is_placed_by_run(true) {}
  Bytes(Bytes&&) = delete;
  ~Bytes();

  /// Until this is true, the run may be setting `data` and `memory`. If it fails, they stay null.
  bool has_address() const { return !is_placed_by_run || written->is_ready(); }
  bool is_borrowed() const { return returned != nullptr; }

  std::byte* data = nullptr;
  Memory memory;  ///< It is null if the bytes are borrowed.
  Done written;   ///< Nobody may read the bytes before it has succeeded.
  Done returned;
  const bool is_placed_by_run = false;
};

using Storage = std::shared_ptr<Bytes>;

/// Calls `read` on the bytes as the last step of writing them, and so before `storage->written` is
/// ready. It never waits, and does nothing if the writing fails.
void when_written(const Storage& storage, std::function<void(const std::byte*)> read);

/// Returns `size` new bytes in the host's memory, which `fill` makes from those of `source`.
/// It never waits: the new bytes have their address at once, and are written when the old ones are.
Storage derive(const Storage& source, size_t size,
               std::function<void(std::byte* to, const std::byte* from)> fill);
/// Derives a plain copy.
Storage duplicate(const Storage& source, size_t size);

}  // namespace hlod::pjrt
