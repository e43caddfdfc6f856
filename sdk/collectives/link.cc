#include "sdk/collectives/link.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "support/error.h"

namespace hlod::collectives {

size_t Link::memory_bytes(size_t ring_bytes) { return 2 * (sizeof(End) + ring_bytes); }

Link::Link(Descriptor socket, const Descriptor& memory, size_t ring_bytes, bool is_first)
    : socket_(std::move(socket)), ring_bytes_(ring_bytes) {
  void* const mapped = ::mmap(nullptr, memory_bytes(ring_bytes), PROT_READ | PROT_WRITE, MAP_SHARED,
                              memory.get(), 0);
  if (mapped == MAP_FAILED)
    fail(Fault::environment, "cannot share memory with another rank: {}", describe_errno());
  memory_ = static_cast<std::byte*>(mapped);
  End* const ends = static_cast<End*>(mapped);
  own_ = ends + !is_first;
  other_ = ends + is_first;
  outward_ = memory_ + 2 * sizeof(End) + (is_first ? 0 : ring_bytes);
  inward_ = memory_ + 2 * sizeof(End) + (is_first ? ring_bytes : 0);
}

Link::~Link() { ::munmap(memory_, memory_bytes(ring_bytes_)); }

size_t Link::piece(uint64_t position, size_t possible) const {
  return std::min({possible, ring_bytes_ / 4, ring_bytes_ - position % ring_bytes_});
}

void Link::advance(std::atomic<uint64_t>& count, size_t bytes) {
  if (bytes == 0) return;
  count += bytes;
  if (other_->is_asleep && other_->is_asleep.exchange(false)) {
    ::send(socket_.get(), "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  }
}

size_t Link::write(std::span<const std::byte> bytes) {
  const uint64_t position = own_->written;
  const size_t count =
      piece(position, std::min(bytes.size(), ring_bytes_ - (position - other_->read)));
  std::memcpy(outward_ + position % ring_bytes_, bytes.data(), count);
  advance(own_->written, count);
  return count;
}

size_t Link::read(std::span<std::byte> bytes) {
  const uint64_t position = own_->read;
  const size_t count = piece(position, std::min(bytes.size(), other_->written - position));
  std::memcpy(bytes.data(), inward_ + position % ring_bytes_, count);
  advance(own_->read, count);
  return count;
}

void Link::ask_to_be_woken() { own_->is_asleep = true; }

bool Link::is_open() {
  std::array<char, 64> wake_ups{};
  const ssize_t got = ::recv(socket_.get(), wake_ups.data(), wake_ups.size(), MSG_DONTWAIT);
  return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

void Link::close() { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace hlod::collectives
