#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/settings.h"

namespace hlod::cache::remote {

/// The Ed25519 keys that sign uploads and vouch for downloads. Signatures are in base64.
class Keys {
 public:
  /// Reads the files each time, so that a key can be replaced or withdrawn under a running daemon.
  /// Throws RemoteError unless every one of them is sound.
  explicit Keys(const Settings& settings);

  /// Gives "" if there is no key to sign with.
  std::string sign(std::string_view message) const;

  /// Gives the public key that made `signature`, in hex, or "" if there are no keys. Throws
  /// RemoteError if there are keys, and none of them made it.
  std::string verify(std::string_view message, std::string_view signature) const;

  /// Whether a signer that `verify` once named is among these keys.
  bool contain(std::string_view signer) const;

 private:
  using Key = std::shared_ptr<EVP_PKEY>;

  Key own_;
  std::vector<Key> trusted_;  // With `own_`.
};

}  // namespace hlod::cache::remote
