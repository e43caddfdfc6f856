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

/// A daemon's connection to its pool, and whether that is of use now. Safe on any thread.
///
/// A background probe alone decides that, so no request waits to learn whether a pool is back.
class FleetLink {
 public:
  /// Returns at once. `compiler` is the identity that the pool's compiler must have too.
  FleetLink(const FleetConfig& config, std::string compiler);
  ~FleetLink();

  const FleetConfig& config() const { return config_; }

  /// Null while the pool has a problem.
  std::shared_ptr<grpc::Channel> channel();
  /// Empty while all is well. In the first half second, it waits for the first probe.
  std::string problem();

  /// Brings the next probe forward.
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
