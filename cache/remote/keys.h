// Signs and verifies the entries of a remote cache.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/settings.h"

namespace hlod::cache::remote {

/// The Ed25519 keys that sign uploads and verify downloads. Signatures are in base64.
class Keys {
 public:
  /// Reads the files each time, so that a key can be replaced or withdrawn while the daemon runs.
  /// Throws RemoteError if any of them is unreadable or invalid.
  explicit Keys(const Settings& settings);

  /// Returns "" if there is no key to sign with.
  std::string sign(std::string_view message) const;

  /// Returns the public key that made `signature`, in hex, or "" if no keys are configured. Throws
  /// RemoteError if there are keys, and none of them made it.
  std::string verify(std::string_view message, std::string_view signature) const;

  /// Whether a signer that `verify` once named is among these keys.
  bool contain(std::string_view signer) const;

 private:
  using Key = std::shared_ptr<EVP_PKEY>;

  Key own_;
  std::vector<Key> trusted_;  // Includes `own_`.
};

}  // namespace hlod::cache::remote
