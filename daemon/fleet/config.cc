#include "daemon/fleet/config.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"

namespace hlod::daemon {
namespace {

namespace fs = std::filesystem;

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <class Object>
Object* read_pem(std::string_view setting, const fs::path& file, std::string_view wanted,
                 Object* (*read)(BIO*, Object**, pem_password_cb*, void*)) try {
  if (file.empty()) fail(Fault::usage, "it is missing, and \"listen\" and \"pool\" need it");
  const std::string text = read_file(file);
  const Owned<BIO> stream(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  if (Object* object = read(stream.get(), nullptr, no_password, nullptr)) return object;
  ERR_clear_error();
  fail(Fault::usage, "{} holds no {} in PEM", file.string(), wanted);
} catch (const Error& error) {
  fail(Fault::usage, "{}: {}", setting, error.what());
}

Owned<X509> read_certificate(std::string_view setting, const fs::path& file) {
  return {read_pem(setting, file, "certificate", PEM_read_bio_X509), X509_free};
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon == text.npos ? 0 : colon);
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
  if (is_ipv6) host = host.substr(1, host.size() - 2);
  const auto belongs = [&](unsigned char c) {
    return std::isalnum(c) || c == '.' || (is_ipv6 ? c == ':' : c == '-' || c == '_');
  };

  const uint16_t port = parse_number<uint16_t>(text.substr(colon + 1)).value_or(0);
  if (host.empty() || !std::ranges::all_of(host, belongs) || port == 0) {
    fail(Fault::usage,
         "'{:.100}' is not HOST:PORT, as in pool.example:7400, 0.0.0.0:7400 or [::]:7400", text);
  }
  return Address{std::string(host), port};
}

std::string Address::text() const {
  return host.find(':') == host.npos ? fmt::format("{}:{}", host, port)
                                     : fmt::format("[{}]:{}", host, port);
}

void FleetConfig::check() const {
  if (listen && forward_to) {
    fail(Fault::usage, "a member of a pool does not forward: set \"listen\" or \"pool\", not both");
  }
  if (!listen && !forward_to) return;
  // These are checked here, because gRPC would accept bad files and then fail every handshake.
  const auto own = read_certificate("tls_certificate", certificate);
  const Owned<EVP_PKEY> secret(
      read_pem("tls_key", key, "key without a password", PEM_read_bio_PrivateKey), EVP_PKEY_free);
  read_certificate("tls_ca", authority);
  if (X509_check_private_key(own.get(), secret.get()) != 1) {
    fail(Fault::usage, "tls_key: {} is not the key of {}", key.string(), certificate.string());
  }
}

double FleetConfig::certificate_seconds_left() const try {
  int days = 0;
  int seconds = 0;
  ASN1_TIME_diff(&days, &seconds, nullptr,
                 X509_get0_notAfter(read_certificate("", certificate).get()));
  return days * 86400.0 + seconds;
} catch (const Error&) {
  return 0;
}

}  // namespace hlod::daemon
