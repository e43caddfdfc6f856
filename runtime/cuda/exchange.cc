#include "runtime/cuda/exchange.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <set>

#include "runtime/cuda/memory.h"
#include "runtime/ffi/context.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

using api::pointer_to;

/// Sends `note` through the host to the replicas in `readers`, and returns those of `writers`, by
/// their numbers.
template <class Note>
std::vector<Note> pass_notes(const Replica& self, uint64_t signature, const Note& note,
                             const auto& readers, const auto& writers) {
  Handover handover{signature, sizeof note};
  for (const int peer : readers) handover.sends[peer] = {{0, self.number * sizeof note}};
  for (const int peer : writers) handover.receives[peer] = {{0, peer * sizeof note}};
  std::vector<Note> notes(self.count);
  self.peers->exchange(self.number, handover, reinterpret_cast<const std::byte*>(&note),
                       reinterpret_cast<std::byte*>(notes.data()));
  return notes;
}

void check_nccl(api::Status status) {
  if (status == api::kSuccess) return;
  fail(Fault::environment,
       "NCCL failed (status {}): NCCL_DEBUG=WARN says why, and HLOD_NCCL=none does without it",
       status);
}

/// Returns null unless all the replicas can use NCCL.
api::Handle connect(const Replica& self) {
  constexpr uint64_t kSignature = 0x4e43'434c;
  struct Offer {
    bool has_nccl;
    api::Uuid gpu;
    api::NcclId id;
  };
  Offer own{api::nccl() != nullptr, gpu().uuid};
  if (own.has_nccl && self.number == 0) {
    const StreamLock stream_lock;
    own.has_nccl = api::nccl()->ncclGetUniqueId(&own.id) == api::kSuccess;
  }
  const auto everyone = std::views::iota(0, self.count);
  const std::vector<Offer> offers = pass_notes(self, kSignature, own, everyone, everyone);
  std::set<std::string> gpus;
  for (const Offer& offer : offers) gpus.emplace(offer.gpu.bytes, sizeof offer.gpu.bytes);
  if (gpus.size() < offers.size() || !std::ranges::all_of(offers, &Offer::has_nccl)) return nullptr;

  free_idle_memory();  // NCCL takes its own, and one rank cannot try again alone.
  api::Handle communicator = nullptr;
  const StreamLock stream_lock;
  check_nccl(api::nccl()->ncclCommInitRank(&communicator, self.count, offers[0].id, self.number));
  return communicator;
}

/// Connecting takes seconds, so it is done once for each list of devices.
api::Handle communicator_of(const Replica& self) {
  static std::mutex mutex;
  static auto* const known = new std::map<std::vector<int>, api::Handle>;
  std::vector<int> name = {self.number, self.count};
  name.insert(name.end(), self.context->devices.begin(), self.context->devices.end());
  if (const std::lock_guard lock(mutex); known->contains(name)) return known->at(name);
  api::Handle communicator = connect(self);
  const std::lock_guard lock(mutex);
  return (*known)[name] = communicator;
}

}  // namespace

std::optional<Interconnect> Interconnect::of(const Replica& replica) {
  if (replica.peers->are_threads()) return Interconnect(replica, nullptr);
  api::Handle communicator = communicator_of(replica);
  return communicator ? std::optional(Interconnect(replica, communicator)) : std::nullopt;
}

void Interconnect::exchange(const ExchangeRole& role, const std::byte* operand,
                            std::byte* result) const {
  const Handover& handover = role.handover;
  if (handover.chunk_bytes == 0) return;
  for (const size_t place : role.zeros) {
    const StreamLock stream_lock;
    api::check(api::driver().cuMemsetD8Async(pointer_to(result + place), 0, handover.chunk_bytes,
                                             stream_lock.stream()),
               "clear an array");
  }
  communicator_ ? send_and_receive(handover, operand, result)
                : copy_from_threads(handover, operand, result);
}

/// Each reader copies for itself, once the writer's GPU has got that far. The writer's GPU then
/// waits for the readers', since its next step may overwrite the operand.
void Interconnect::copy_from_threads(const Handover& handover, const std::byte* operand,
                                     std::byte* result) const {
  struct Place {
    int device;
    const std::byte* operand;
  };
  const Place own{current_device(), operand};
  const auto readers = std::views::keys(handover.sends);
  const auto writers = std::views::keys(handover.receives);
  const std::vector<Place> sources =
      pass_notes(replica_, handover.signature, own, readers, writers);
  for (const auto& [writer, moves] : handover.receives) {
    const auto [device, source] = sources[writer];
    wait_for_device(device);
    for (const auto [from, to] : moves) {
      copy_from_device(device, result + to, source + from, handover.chunk_bytes);
    }
  }
  const std::vector<Place> done = pass_notes(replica_, ~handover.signature, own, writers, readers);
  for (const int reader : readers) wait_for_device(done[reader].device);
}

void Interconnect::send_and_receive(const Handover& handover, const std::byte* operand,
                                    std::byte* result) const {
  pass_notes(replica_, handover.signature, '\0', std::views::keys(handover.sends),
             std::views::keys(handover.receives));
  const api::Nccl& nccl = *api::nccl();
  const StreamLock stream_lock;
  api::Status status = nccl.ncclGroupStart();
  for (const auto& [peer, moves] : handover.sends) {
    for (const Handover::Move& move : moves) {
      if (status != api::kSuccess) break;
      status = nccl.ncclSend(operand + move.from, handover.chunk_bytes, api::kNcclBytes, peer,
                             communicator_, stream_lock.stream());
    }
  }
  for (const auto& [peer, moves] : handover.receives) {
    for (const Handover::Move& move : moves) {
      if (status != api::kSuccess) break;
      status = nccl.ncclRecv(result + move.to, handover.chunk_bytes, api::kNcclBytes, peer,
                             communicator_, stream_lock.stream());
    }
  }
  const api::Status ending = nccl.ncclGroupEnd();
  check_nccl(status);
  check_nccl(ending);
}

}  // namespace hlod::cuda
