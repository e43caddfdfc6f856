// A host's connection to the fleet.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/fleet/config.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace hlod::daemon {

/// Holds the gRPC channel to the fleet's balancer, and knows whether the fleet is usable.
/// Thread-safe.
///
/// Only a background probe decides that, so no request waits to learn whether the fleet is back.
class FleetLink {
 public:
  /// Returns at once. `compiler` is this daemon's compiler identity, which the members must share.
  FleetLink(const FleetConfig& config, std::string compiler);
  ~FleetLink();

  const FleetConfig& config() const { return config_; }

  /// Returns null while the fleet has a problem.
  std::shared_ptr<grpc::Channel> channel();
  /// Returns "" while the fleet works. During the first half second, it waits for the first probe.
  std::string problem();

  /// Call this after a failed request, to probe without waiting for the usual interval.
  void probe_soon();

 private:
  std::shared_ptr<grpc::Channel> open_channel() const;
  void probe_until_closed();
  std::string probe(const std::shared_ptr<grpc::Channel>& channel,
                    grpc::ClientContext& context) const;

  const FleetConfig config_;
  const std::string compiler_;
  const std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext* probing_ = nullptr;
  std::string problem_;
  bool has_probed_ = false;
  bool probe_is_due_ = false;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace hlod::daemon
