// The settings that make a daemon part of a fleet, as a host that forwards its misses or as a
// member that compiles them. Users call the set of members a "pool". See docs/fleet.md.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace hlod::daemon {

struct Address {
  /// Parses HOST:PORT, with an IPv6 address in brackets. Returns nothing for empty text.
  static std::optional<Address> parse(std::string_view text);

  std::string text() const;

  std::string host;
  int port = 0;
};

struct FleetConfig {
  /// Throws Fault::usage if the settings do not go together, or the files cannot serve for TLS.
  void check() const;

  /// Reads the certificate's file again, and returns the seconds until it expires, or 0 if it is
  /// unreadable.
  double certificate_seconds_left() const;

  std::optional<Address> listen;      ///< Where a member serves other machines.
  std::optional<Address> forward_to;  ///< The setting "pool": where a host sends its misses.
  std::optional<Address> monitor;     ///< Where /healthz and /metrics are served without TLS.
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path authority;
  double forward_timeout_seconds = 10;  ///< How long the fleet may send nothing.
};

}  // namespace hlod::daemon
