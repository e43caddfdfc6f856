// NCCL's sends and receives, between processes. Each message is a temporary file. A process can
// have only one rank, since a receive waits with the simulator locked.

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "support/error.h"
#include "tests/cuda/simulator/machine.h"

namespace hlod::simulator {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kPatience{60};

struct Communicator {
  std::string name;
  int rank;
  const Gpu& gpu = current_gpu();
  std::map<int, int> sent, received;  ///< How many messages, by the peer.

  fs::path file(int from, int to, int number) const {
    if (&gpu != &current_gpu()) refuse("the communicator is another GPU's");
    return fs::temp_directory_path() / fmt::format("{}-{}-{}-{}", name, from, to, number);
  }
};

/// The calls of a group go on together, so no receive waits for a send of its own group.
struct Group {
  std::vector<Work> sends, receives;
  Handle stream = nullptr;
};
thread_local std::optional<Group> group;

void receive(const fs::path& file, Pointer to, size_t bytes) {
  for (const auto start = std::chrono::steady_clock::now(); !fs::exists(file);) {
    if (std::chrono::steady_clock::now() - start > kPatience) refuse("a receive has no send");
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  if (fs::file_size(file) != bytes) refuse("a send and its receive differ in size");
  std::ifstream(file).read(reinterpret_cast<char*>(device_bytes(to, bytes)),
                           static_cast<std::streamsize>(bytes));
  fs::remove(file);
}

}  // namespace

extern "C" {

Status ncclGetUniqueId(NcclId* id) {
  std::random_device random;
  *fmt::format_to(id->bytes, "hlod-nccl-{:x}{:x}", random(), random()) = '\0';
  return kSuccess;
}

Status ncclCommInitRank(Handle* communicator, int, NcclId id, int rank) {
  return call([&] { *communicator = new Communicator{id.bytes, rank}; });
}

Status ncclGroupStart() {
  group.emplace();
  return kSuccess;
}

Status ncclSend(const void* from, size_t count, int, int peer, Handle communicator, Handle stream) {
  return call([&] {
    auto& own = *static_cast<Communicator*>(communicator);
    group.value().stream = stream;
    group->sends.emplace_back([=, file = own.file(own.rank, peer, own.sent[peer]++)] {
      const fs::path draft = file.string() + ".part";
      std::ofstream(draft) << std::string_view(
          device_array<char>(from, static_cast<int64_t>(count)), count);
      fs::rename(draft, file);
    });
  });
}

Status ncclRecv(void* to, size_t count, int, int peer, Handle communicator, Handle stream) {
  return call([&] {
    auto& own = *static_cast<Communicator*>(communicator);
    group.value().stream = stream;
    group->receives.emplace_back([=, file = own.file(peer, own.rank, own.received[peer]++)] {
      receive(file, pointer_to(to), count);
    });
  });
}

/// This work cannot be put off, since a peer that waits for it could not make it run.
Status ncclGroupEnd() {
  return call([] {
    const Group ended = std::exchange(group, {}).value();
    if (!ended.stream) return;
    Stream::of(ended.stream).submit("nccl", [ended] {
      for (const Work& work : ended.sends) work();
      for (const Work& work : ended.receives) work();
    });
    Stream::of(ended.stream).finish();
  });
}

}  // extern "C"

}  // namespace hlod::simulator
