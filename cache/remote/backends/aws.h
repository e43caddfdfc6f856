// Finds the credentials, region and endpoint for S3.
#pragma once

#include <string>

#include "cache/remote/settings.h"

namespace hlod::cache::remote {

/// How to reach S3. Each field comes from the URL, the AWS_ variables or the files in ~/.aws, in
/// that order. Finding them runs no command and contacts no service.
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
