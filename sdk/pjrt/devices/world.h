// The processes of a job, and how a run is spread over their devices.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/executable.h"
#include "runtime/kernels/replicas/peers.h"

namespace hlod::pjrt {

inline constexpr int kMaxDevices = 256;  ///< In one process.

/// The options with which a framework creates its client. Numbers and flags are in decimal.
using ClientOptions = std::map<std::string, std::string, std::less<>>;

/// The store that a framework shares among a job's processes. If it has none, both are empty.
struct KeyValueStore {
  std::function<std::string(std::string_view key, std::chrono::milliseconds timeout)> get;
  std::function<void(std::string_view key, std::string_view value)> put;
};

/// Every process has the same number of devices. They are numbered process by process.
class World {
 public:
  /// With several processes, this waits for all of them. They find each other at the address in the
  /// option "rendezvous", or else through the store.
  World(const ClientOptions& options, const KeyValueStore& store);

  int process() const { return process_; }
  int processes() const { return processes_; }
  int local_devices() const { return local_devices_; }

  /// Replica i runs on `devices[i]`. `arguments` and the result have an entry for each replica in
  /// this process, in order. PJRT has no way to pass a seed, so every run draws its own.
  std::vector<std::vector<Result>> run(const hlod::Executable& executable,
                                       std::span<const int> devices,
                                       std::span<const std::vector<Argument>> arguments,
                                       const ffi::Context& context = {});

 private:
  void join(const std::string& rendezvous, const KeyValueStore& store);

  int process_ = 0;
  int processes_ = 1;
  int local_devices_ = 1;
  std::vector<std::unique_ptr<Peers>> ranks_;  ///< Each local device is a rank of the job.
};

}  // namespace hlod::pjrt
