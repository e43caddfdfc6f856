// Socket activation, readiness notification and the watchdog of systemd. Without systemd, each does
// nothing.
#pragma once

#include <string>

#include "support/descriptor.h"

namespace hlod::daemon {

class Systemd {
 public:
  /// Removes systemd's variables from the environment, so construct it before any thread starts. A
  /// daemon that a client started ignores them, because they were meant for the client's own
  /// service.
  explicit Systemd(bool on_demand);

  /// Returns the listening socket that systemd passed, if any, and sets `endpoint` to its name.
  Descriptor take_socket(std::string& endpoint);

  /// Returns how often to ping the watchdog, or 0 if there is none.
  double feeding_seconds() const { return feeding_seconds_; }

  void ready(const std::string& endpoint) const;
  void feed_watchdog() const { notify("WATCHDOG=1"); }
  void stopping(double drain_seconds) const;

 private:
  void notify(const std::string& state) const;

  bool on_demand_;
  int sockets_ = 0;
  double feeding_seconds_ = 0;
};

}  // namespace hlod::daemon
