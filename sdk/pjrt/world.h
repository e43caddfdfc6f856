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

/// What a framework creates its client with. Numbers and flags are spelt in decimal.
using ClientOptions = std::map<std::string, std::string, std::less<>>;

/// The store that a framework shares among a job's processes. Without one, both are empty.
struct KeyValueStore {
  std::function<std::string(std::string_view key, std::chrono::milliseconds patience)> get;
  std::function<void(std::string_view key, std::string_view value)> put;
};

/// The processes of one job. Each has as many devices, which are numbered process by process.
class World {
 public:
  /// With several processes, this waits for all. They meet at the address in the option
  /// "rendezvous", or else in the store.
  World(const ClientOptions& options, const KeyValueStore& store);

  int process() const { return process_; }
  int processes() const { return processes_; }
  int local_devices() const { return local_devices_; }

  /// Replica i runs on `devices[i]`. There are arguments, and results, for each replica of this
  /// process, in the replicas' order. PJRT has no way to pass a seed, so every run draws its own.
  std::vector<std::vector<Result>> run(const hlod::Executable& executable,
                                       std::span<const int> devices,
                                       std::span<const std::vector<Argument>> arguments);

 private:
  void join(const std::string& rendezvous, const KeyValueStore& store);

  int process_ = 0;
  int processes_ = 1;
  int local_devices_ = 1;
  std::vector<std::unique_ptr<Peers>> ranks_;  ///< Each local device is a rank of the job.
};

}  // namespace hlod::pjrt
