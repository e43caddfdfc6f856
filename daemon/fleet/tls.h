// The TLS setup that hosts and members of a fleet share.
#pragma once

#include <grpcpp/security/tls_credentials_options.h>

#include <atomic>

#include "daemon/fleet/config.h"
#include "daemon/log.h"

namespace hlod::daemon::tls {

using namespace grpc::experimental;

/// The certificate files are read this often, so new connections use renewed ones.
inline constexpr unsigned kSecondsBetweenReads = 2;

inline std::shared_ptr<CertificateProviderInterface> watch_files(const FleetConfig& config) {
  // gRPC logs each failed handshake. Anybody can connect, so after 100 lines the rest are demoted.
  gpr_set_log_function([](gpr_log_func_args* line) {
    static std::atomic<uint64_t> count;
    log(++count <= 100 ? Severity::warning : Severity::debug, "gRPC: {}", line->message);
  });
  return std::make_shared<FileWatcherCertificateProvider>(config.key, config.certificate,
                                                          config.authority, kSecondsBetweenReads);
}

}  // namespace hlod::daemon::tls
