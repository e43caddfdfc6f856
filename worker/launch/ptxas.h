// Runs ptxas, NVIDIA's assembler. A worker may not start programs, so its parent does this for it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/channel.h"
#include "proto/worker.pb.h"

namespace hlod {

/// An installed ptxas. All the fields are empty if there is none.
struct Ptxas {
  std::string program;
  std::string stamp;  ///< The program's file_stamp() when it gave its version.
  std::string version;
};

/// Finds ptxas: the one that HLOD_PTXAS names, or else the one in CUDA_HOME, on PATH or in
/// /usr/local/cuda. HLOD_PTXAS=none turns it off. Thread-safe.
///
/// It is asked for its version again whenever its file changes, and also once a minute, since the
/// file may be only a wrapper script.
Ptxas installed_ptxas();

/// The runs of ptxas for one Frame::assemble. The destructor kills any that are still running.
class Assembly {
 public:
  Assembly(Ptxas ptxas, const std::string& request);
  ~Assembly();

  /// Waits for a run to end, and returns the head of its Frame::assembled. After the last run it
  /// returns nothing. If `tick` throws, a later call carries on.
  ///
  /// Throws protocol::Unavailable if ptxas has been replaced, since the new one's output must not
  /// be cached under the old one's version.
  std::optional<std::string> next(const Channel::Tick& tick);

 private:
  class Run;

  void start_runs();
  /// Returns the first run that has ended, or null if none ends within a short wait.
  std::unique_ptr<Run> take_ended_run();

  const Ptxas ptxas_;
  worker::Assembly request_;
  int started_ = 0;
  std::vector<std::unique_ptr<Run>> running_;
};

}  // namespace hlod
