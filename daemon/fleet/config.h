// A daemon's place in a fleet: see docs/fleet.md.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace hlod::daemon {

struct Address {
  /// Takes HOST:PORT, with an IPv6 address in brackets. Empty text gives nothing.
  static std::optional<Address> parse(std::string_view text);

  std::string text() const;

  std::string host;
  int port = 0;
};

struct FleetConfig {
  /// Throws Fault::usage if the settings do not go together, or the files cannot serve for TLS.
  void check() const;

  /// Until the certificate expires, as its file now stands. Zero if that cannot be read.
  double certificate_seconds_left() const;

  std::optional<Address> listen;      ///< Where a member of a pool serves other machines.
  std::optional<Address> forward_to;  ///< Where misses go.
  std::optional<Address> monitor;     ///< Where /healthz and /metrics are served in the clear.
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path authority;
  double forward_timeout_seconds = 10;  ///< The longest silence.
};

}  // namespace hlod::daemon
