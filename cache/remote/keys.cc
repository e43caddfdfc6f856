#include "cache/remote/keys.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <array>
#include <map>
#include <mutex>

#include "cache/remote/text.h"

namespace hlod::cache::remote {
namespace {

using Key = std::shared_ptr<EVP_PKEY>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

constexpr size_t kPublicKeyBytes = 32;
constexpr size_t kSignatureBytes = 64;
constexpr size_t kSignatureLetters = 88;

const uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

/// Parses every PEM block of the file with `read`. Each must be an Ed25519 key.
std::vector<Key> parse_keys(const std::string& text, std::string_view setting,
                            const std::string& path, std::string_view kind,
                            decltype(&PEM_read_bio_PUBKEY) read) {
  constexpr std::string_view begin = "-----BEGIN";
  pem_password_cb* const never_prompt = [](char*, int, int, void*) { return -1; };
  std::vector<Key> keys;
  size_t start = text.find(begin);
  do {
    const size_t next = text.find(begin, start + 1);
    const std::string block = start == std::string::npos ? "" : text.substr(start, next - start);
    const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(block.c_str(), -1),
                                                          BIO_free);
    Key key(read(input.get(), nullptr, never_prompt, nullptr), EVP_PKEY_free);
    if (!key || EVP_PKEY_id(key.get()) != EVP_PKEY_ED25519) {
      throw RemoteError(RemoteError::permanent, "{}: key {} of {} is not an Ed25519 {}", setting,
                        keys.size() + 1, path, kind);
    }
    keys.push_back(std::move(key));
    start = next;
  } while (start != std::string::npos);
  return keys;
}

/// Each hit on a signed entry reads the files. Parsing takes several times as long as the rest of a
/// hit, so a file is parsed again only when its text has changed.
std::vector<Key> read_keys(std::string_view setting, const std::string& path, std::string_view kind,
                           decltype(&PEM_read_bio_PUBKEY) read) {
  struct Parsed {
    std::string text;
    std::vector<Key> keys;
  };
  struct Memo {
    std::mutex mutex;
    std::map<std::pair<std::string, std::string>, Parsed> by_setting_and_path;
  };
  static Memo& memo = *new Memo;  // Never freed, since an abandoned thread may use it during exit.

  const std::string text = read_setting(setting, path);
  const std::lock_guard lock(memo.mutex);
  Parsed& last = memo.by_setting_and_path[{std::string(setting), path}];
  if (last.keys.empty() || last.text != text) {
    last = {text, parse_keys(text, setting, path, kind, read)};
  }
  return last.keys;
}

std::string public_key_in_hex(const Key& key) {
  std::array<uint8_t, kPublicKeyBytes> raw{};
  size_t size = raw.size();
  if (EVP_PKEY_get_raw_public_key(key.get(), raw.data(), &size) != 1) {
    throw RemoteError(RemoteError::permanent, "OpenSSL cannot read an Ed25519 public key");
  }
  return fmt::format("{:02x}", fmt::join(raw, ""));
}

}  // namespace

Keys::Keys(const Settings& settings) {
  if (!settings.sign_key.empty()) {
    own_ = read_keys("sign-key", settings.sign_key, "private key in PEM, with no password",
                     PEM_read_bio_PrivateKey)[0];
    trusted_.push_back(own_);
  }
  for (const std::string& path : settings.trust) {
    for (Key& key : read_keys("trust", path, "public key in PEM", PEM_read_bio_PUBKEY)) {
      trusted_.push_back(std::move(key));
    }
  }
}

std::string Keys::sign(std::string_view message) const {
  if (!own_) return "";
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<uint8_t, kSignatureBytes> raw{};
  size_t size = raw.size();
  if (!context || EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, own_.get()) != 1 ||
      EVP_DigestSign(context.get(), raw.data(), &size, bytes_of(message), message.size()) != 1) {
    throw RemoteError(RemoteError::permanent, "OpenSSL cannot sign with Ed25519");
  }
  std::array<uint8_t, kSignatureLetters + 1> letters{};
  EVP_EncodeBlock(letters.data(), raw.data(), kSignatureBytes);
  return {letters.begin(), letters.end() - 1};
}

std::string Keys::verify(std::string_view message, std::string_view signature) const {
  if (trusted_.empty()) return "";
  if (signature.empty()) throw RemoteError(RemoteError::bad_entry, "it is not signed");

  std::array<uint8_t, kSignatureLetters> raw{};
  const auto made_it = [&](const Key& key) {
    const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    return context &&
           EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
           EVP_DigestVerify(context.get(), raw.data(), kSignatureBytes, bytes_of(message),
                            message.size()) == 1;
  };
  const bool is_well_formed =
      signature.size() == kSignatureLetters &&
      EVP_DecodeBlock(raw.data(), bytes_of(signature), kSignatureLetters) >= 0;
  const auto signer = is_well_formed ? std::ranges::find_if(trusted_, made_it) : trusted_.end();
  if (signer == trusted_.end())
    throw RemoteError(RemoteError::bad_entry, "no trusted key signed it");
  return public_key_in_hex(*signer);
}

bool Keys::contain(std::string_view signer) const {
  return std::ranges::count(trusted_, signer, public_key_in_hex) > 0;
}

}  // namespace hlod::cache::remote
