// Reads AWS's settings from the URL, the AWS_ variables and the files in ~/.aws, in that order.
#pragma once

#include <map>
#include <string>

#include "cache/remote/settings.h"

namespace hlod::cache::remote {

/// Reading one runs no command and contacts no service. The files are read afresh each time, so
/// that rotated keys take effect.
class AwsProfile {
 public:
  /// Throws RemoteError.
  explicit AwsProfile(const Settings& settings);

  /// Returns the profile's own value, or "".
  std::string get(const std::string& name) const;
  /// Returns the variable if it is set, and otherwise the profile's value.
  std::string get(const char* variable, const std::string& name) const;
  /// Whether the URL names the profile, whose credentials then beat those in variables.
  bool is_named() const { return is_named_; }

  std::string region;
  std::string s3_endpoint;  ///< Empty for Amazon's own.
  std::string sts_endpoint;
  std::string ca;

 private:
  std::map<std::string, std::string> values_;
  bool is_named_;
};

/// Returns the name of one of Amazon's servers, such as "s3.us-east-1.amazonaws.com".
std::string amazon_host(std::string_view service, std::string_view region);

}  // namespace hlod::cache::remote
