// A stream of bytes in each direction between two processes, through rings in shared memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "support/descriptor.h"

namespace hlod::collectives {

/// A socket between the two wakes one that sleeps, and tells it when the other has ended.
class Link {
 public:
  static size_t memory_bytes(size_t ring_bytes);

  /// `memory` starts out as memory_bytes() of zeros. One end is the first, and the other is not.
  Link(Descriptor socket, const Descriptor& memory, size_t ring_bytes, bool is_first);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// These never wait. They move some of the bytes, and return how many.
  size_t write(std::span<const std::byte> bytes);
  size_t read(std::span<std::byte> bytes);

  /// After this, socket() becomes readable when the other end next reads, writes or ends.
  void ask_to_be_woken();
  int socket() const { return socket_.get(); }
  /// Clears the wake-ups. Returns false if the other end has ended, after which the ring may still
  /// hold what it wrote.
  bool is_open();
  void close();

 private:
  /// What one end tells the other. The counts are of all the bytes so far.
  struct End {
    alignas(128) std::atomic<uint64_t> written;
    alignas(128) std::atomic<uint64_t> read;
    alignas(128) std::atomic<bool> is_asleep;
  };

  /// How much to copy at `position`: a part of the ring, so that both ends can be copying at once.
  size_t piece(uint64_t position, size_t possible) const;
  void advance(std::atomic<uint64_t>& count, size_t bytes);

  Descriptor socket_;
  size_t ring_bytes_;
  std::byte* memory_;
  End *own_, *other_;
  std::byte *outward_, *inward_;
};

}  // namespace hlod::collectives
