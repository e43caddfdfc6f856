#pragma once

#include <string>

#include "cache/remote/settings.h"

namespace hlod::cache::remote {

/// How to reach S3, from the URL, the AWS_ variables and the files in ~/.aws, in that order.
/// It runs no command and asks no service for credentials.
struct AwsAccess {
  std::string key_id;  ///< Empty for anonymous requests.
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;  ///< Empty for Amazon's own.
  std::string ca;

  /// Reads the files afresh, so that rotated credentials take effect. Throws RemoteError.
  static AwsAccess find(const Settings& settings);
};

}  // namespace hlod::cache::remote
