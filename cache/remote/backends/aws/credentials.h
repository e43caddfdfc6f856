// Finds the keys that sign requests to S3, and renews those that expire.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include "cache/remote/backends/aws/profile.h"
#include "cache/remote/backends/http_client.h"

namespace hlod::cache::remote {

struct AwsCredentials {
  using Time = std::chrono::system_clock::time_point;

  std::string key_id;  ///< Empty for anonymous requests.
  std::string secret;
  std::string session_token;
  Time expiry = Time::max();

  /// Trims the parts. Throws RemoteError if one is missing, or is not fit for a header.
  AwsCredentials checked() const;
};

/// Returns the keys that stand in the variables or in the profile, if there are any.
std::optional<AwsCredentials> written_credentials(const AwsProfile& profile);

/// Gives written credentials, or else those of a source that issues them. Thread-safe.
class AwsCredentialCache {
 public:
  /// Throws RemoteError.
  AwsCredentials get(const AwsProfile& profile, HttpClient& http, Progress& progress);
  /// Call this when a server has refused them, so that the next call asks again.
  void expire();

 private:
  using Time = AwsCredentials::Time;

  std::mutex renewing_;
  std::mutex mutex_;
  std::optional<AwsCredentials> issued_;
  Time renewal_;
};

}  // namespace hlod::cache::remote
