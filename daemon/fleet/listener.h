// A member's side of a fleet: serving compiles to other machines.
#pragma once

#include <chrono>
#include <memory>

#include "daemon/service.h"

namespace hlod::daemon {

/// Serves gRPC on TCP, to peers whose certificate the fleet's authority has signed.
///
/// Behind a balancer, all hosts look the same. So a host may only compile the modules that it
/// sends, and is told nothing about any other module.
class Listener {
 public:
  Listener(const FleetConfig& config, Service& service);
  ~Listener();

  bool is_open() const { return is_open_; }

  /// Closes the port, and waits for the calls in progress. After `grace`, it cancels them.
  void drain(std::chrono::duration<double> grace);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
  std::atomic<bool> is_open_ = true;
};

}  // namespace hlod::daemon
