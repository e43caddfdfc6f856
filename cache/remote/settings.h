// Parses the URL of a remote cache.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/remote_error.h"

namespace hlod::cache::remote {

/// The parts and options of a remote cache's URL, with percent escapes decoded.
struct Settings {
  std::string scheme;  ///< "s3", "gs", "http", "https" or "file".
  std::string user;    ///< "name:password", a secret.
  std::string host;    ///< With its port. For S3, the bucket.
  std::string path;    ///< Empty, or with a slash at its start and none at its end.

  bool read_only = false;
  Clock::duration timeout = std::chrono::seconds(5);
  Clock::duration flush_timeout = std::chrono::seconds(20);
  std::string sign_key;
  std::vector<std::string> trust;

  std::string ca;
  std::string token;  ///< A secret.
  std::string token_file;

  std::string endpoint;
  std::string region;
  std::string profile;

  /// Throws RemoteError if the URL is malformed. It does not read the files that the URL names.
  static Settings parse(std::string_view url);

  bool is_bucket() const { return scheme == "s3" || scheme == "gs"; }

  /// Whether an entry is used only if a trusted key has signed it.
  bool checks_signatures() const { return !sign_key.empty() || !trust.empty(); }

  /// Returns the scheme, host and path as a URL, which contains no secret.
  std::string address() const;
};

/// Escapes all but letters, digits and `-._~/`, as SigV4 asks.
std::string escaped_path(std::string_view path);

/// For a URL that cannot be parsed, returns the part before anything that might be a secret.
std::string harmless_start(std::string_view url);

}  // namespace hlod::cache::remote
