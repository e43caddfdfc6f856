// Exchanges between replicas, from one GPU's memory to another's.
#pragma once

#include <optional>

#include "runtime/cuda/api.h"
#include "runtime/kernels/replicas/exchange_role.h"
#include "runtime/kernels/replicas/replicas.h"

namespace hlod::cuda {

/// One replica's way to its peers' GPUs, for one run. Within a process that is the driver's copies,
/// and between processes NCCL.
///
/// The replicas still meet on the host before each exchange, though without waiting for their GPUs.
/// So a peer that has failed, or has reached another collective, gives an error and not a hang. One
/// that dies after the meeting is not noticed while NCCL waits for it.
class Interconnect {
 public:
  /// Every replica of a run must call this as it starts. All get nothing if any process lacks NCCL,
  /// or shares a GPU with another. The arrays must then go through the host.
  static std::optional<Interconnect> of(const Replica& replica);

  void exchange(const ExchangeRole& role, const std::byte* operand, std::byte* result) const;

 private:
  Interconnect(const Replica& replica, api::Handle communicator)
      : replica_(replica), communicator_(communicator) {}

  void copy_from_threads(const Handover& handover, const std::byte* operand,
                         std::byte* result) const;
  void send_and_receive(const Handover& handover, const std::byte* operand,
                        std::byte* result) const;

  const Replica& replica_;
  api::Handle communicator_;  ///< Null within a process.
};

}  // namespace hlod::cuda
