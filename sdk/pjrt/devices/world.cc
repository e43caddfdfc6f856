#include "sdk/pjrt/devices/world.h"

#include <future>

#include "runtime/cuda/device.h"
#include "sdk/collectives/rendezvous.h"
#include "sdk/pjrt/devices/environment.h"
#include "support/environment.h"
#include "support/numbers.h"

namespace hlod::pjrt {
namespace {

int read_number(std::string_view name, std::string_view text, int least, int most) {
  const std::optional<int> number = parse_number<int>(text);
  if (!number || *number < least || *number > most) {
    fail(Fault::usage, "{} is '{}', but must be a number from {} to {}", name, text, least, most);
  }
  return *number;
}

/// Calls `work` with each number below `count`, each on its own thread, and returns the results.
template <class Work>
auto in_parallel(size_t count, const Work& work) {
  using Outcome = decltype(work(0));
  std::vector<std::future<Outcome>> others;
  for (size_t i = 1; i < count; ++i) others.push_back(std::async(std::launch::async, work, i));
  std::vector<Outcome> outcomes;
  outcomes.push_back(work(0));
  for (std::future<Outcome>& other : others) outcomes.push_back(other.get());
  return outcomes;
}

collectives::AllGather all_gather_through(const KeyValueStore& store, int rank, int ranks) {
  return [=, round = 0](const std::string& own) mutable {
    const auto key = [&](int owner) { return fmt::format("hlod/{}/{}", round, owner); };
    ++round;
    store.put(key(rank), own);
    std::vector<std::string> all(ranks);
    for (int other = 0; other < ranks; ++other) {
      try {
        all[other] = store.get(key(other), collectives::timeout());
      } catch (const Error& error) {
        fail(Fault::environment, "the process of device {} did not come {}: {}", other,
             collectives::within_timeout(), error.what());
      }
    }
    return all;
  };
}

/// Translates a program's replicas to the job's ranks: replica i is the rank `devices[i]`.
class AssignedPeers final : public Peers {
 public:
  AssignedPeers(Peers& job, std::span<const int> devices) : job_(job), devices_(devices) {}

  void exchange(int self, const Handover& handover, const std::byte* operand,
                std::byte* result) override {
    const Handover placed{handover.signature, handover.chunk_bytes, by_rank(handover.sends),
                          by_rank(handover.receives)};
    job_.exchange(devices_[self], placed, operand, result);
  }

  bool are_remote() const override { return job_.are_remote(); }

 private:
  Handover::Moves by_rank(const Handover::Moves& by_replica) const {
    Handover::Moves routes;
    for (const auto& [replica, moves] : by_replica) routes[devices_[replica]] = moves;
    return routes;
  }

  Peers& job_;
  std::span<const int> devices_;
};

}  // namespace

World::World(const ClientOptions& options, const KeyValueStore& store) {
  // The second name is that of XLA's CPU plugin, which some clients set for any plugin on a CPU.
  auto devices = options.find("local_devices");
  if (devices == options.end()) devices = options.find("cpu_device_count");
  if (devices != options.end()) {
    local_devices_ = read_number(devices->first, devices->second, 1, kMaxDevices);
  } else if (const std::string text = environment_variable("HLOD_DEVICES"); !text.empty()) {
    local_devices_ = read_number("HLOD_DEVICES", text, 1, kMaxDevices);
  }
  cuda::set_devices_per_rank(local_devices_);
  if (const auto count = options.find("num_nodes"); count != options.end()) {
    processes_ = read_number(count->first, count->second, 1, kMaxDevices);
  }
  if (const auto own = options.find("node_id"); own != options.end()) {
    process_ = read_number(own->first, own->second, 0, processes_ - 1);
  }
  const auto rendezvous = options.find("rendezvous");
  if (processes_ > 1) join(rendezvous == options.end() ? "" : rendezvous->second, store);
}

void World::join(const std::string& rendezvous, const KeyValueStore& store) {
  if (!store.get && rendezvous.empty()) {
    fail(Fault::usage, "{} processes need a key-value store, or the option 'rendezvous'",
         processes_);
  }
  const int ranks = processes_ * local_devices_;
  ranks_ = in_parallel(local_devices_, [&](size_t local) {
    const int rank = process_ * local_devices_ + static_cast<int>(local);
    // The address comes first, because torch_xla leaves the store's functions uninitialized.
    return collectives::join_job(rank, ranks,
                                 rendezvous.empty()
                                     ? all_gather_through(store, rank, ranks)
                                     : collectives::meet_at(rendezvous, rank, ranks));
  });
}

std::vector<std::vector<Result>> World::run(const hlod::Executable& executable,
                                            std::span<const int> devices,
                                            std::span<const std::vector<Argument>> arguments,
                                            const ffi::Context& context) {
  if (arguments.size() != devices.size()) {
    std::vector<int> own;
    for (int replica = 0; replica < std::ssize(devices); ++replica) {
      if (devices[replica] / local_devices_ == process_) own.push_back(replica);
    }
    return in_parallel(own.size(), [&](size_t i) {
      AssignedPeers peers(*ranks_[devices[own[i]] % local_devices_], devices);
      return executable.run_replica(own[i], peers, arguments[i], Seed(), residence(), context);
    });
  }
  if (devices.size() > 1) return executable.run_replicas(arguments, Seed(), residence(), context);
  std::vector<std::vector<Result>> results;
  results.push_back(executable.run(arguments[0], Seed(), residence(), context));
  return results;
}

}  // namespace hlod::pjrt
