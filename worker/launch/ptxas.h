// NVIDIA's assembler. A worker may start no program, so its parent runs this one for it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/channel.h"
#include "proto/worker.pb.h"

namespace hlod {

/// All its fields are empty if there is none.
struct Ptxas {
  std::string program;
  std::string stamp;  ///< The program's file_stamp() when it gave its version.
  std::string version;
};

/// The ptxas that is installed at this moment: HLOD_PTXAS, or else the one in CUDA_HOME, on PATH or
/// in /usr/local/cuda. HLOD_PTXAS=none asks for none. Safe on any thread.
///
/// Its version is asked again when its file has changed, and otherwise once a minute, since the
/// file may only be a wrapper.
Ptxas installed_ptxas();

/// The runs of ptxas that one Frame::assemble asks for. Those under way are killed with it.
class Assembly {
 public:
  Assembly(Ptxas ptxas, const std::string& request);
  ~Assembly();

  /// Waits for a run to end, and gives the head of its Frame::assembled. Gives nothing after the
  /// last. If `tick` throws, a later call carries on.
  ///
  /// Throws protocol::Unavailable if ptxas has been replaced, since the new one's output does not
  /// belong under the old one's version.
  std::optional<std::string> next(const Channel::Tick& tick);

 private:
  class Run;

  void start_runs();
  /// Gives the first run that has ended, or null if none does within a moment.
  std::unique_ptr<Run> take_ended_run();

  const Ptxas ptxas_;
  worker::Assembly request_;
  int started_ = 0;
  std::vector<std::unique_ptr<Run>> running_;
};

}  // namespace hlod
