// SHA-256, for cache keys and content digests.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace hlod {

/// Hashes a list of tagged fields. Each field's length is hashed too, so that two different lists
/// never give the same input to SHA-256.
class Sha256 {
 public:
  Sha256();
  ~Sha256();
  Sha256& field(std::string_view tag, std::string_view bytes);
  Sha256& field(std::string_view tag, int64_t number);
  /// Finishes the hash and returns 64 lowercase hex digits.
  std::string hex();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Returns the digest of `bytes` alone, as sha256sum prints it.
std::string sha256_hex(std::string_view bytes);

}  // namespace hlod
