#include "daemon/fleet/link.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "daemon/fleet/tls.h"
#include "proto/service.grpc.pb.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kTimeToConnect{3'000};
constexpr milliseconds kFirstProbePause{250};
/// The longest time between probes. They also keep the balancer from closing the connection as
/// idle.
constexpr milliseconds kLongestPause{16'000};

auto client_credentials(const FleetConfig& config) {
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(tls::watch_files(config));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_verify_server_certs(true);
  return tls::TlsCredentials(options);
}

}  // namespace

FleetLink::FleetLink(const FleetConfig& config, std::string compiler)
    : config_(config),
      compiler_(std::move(compiler)),
      channel_(open_channel()),
      thread_([this] { probe_until_closed(); }) {}

FleetLink::~FleetLink() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
    if (probing_) probing_->TryCancel();
  }
  changed_.notify_all();
  thread_.join();
}

std::shared_ptr<grpc::Channel> FleetLink::channel() {
  const std::lock_guard lock(mutex_);
  return problem_.empty() ? channel_ : nullptr;
}

std::string FleetLink::problem() {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, opened_ + milliseconds(500), [&] { return has_probed_; });
  return problem_;
}

void FleetLink::probe_soon() {
  const std::lock_guard lock(mutex_);
  probe_is_due_ = problem_.empty();
  changed_.notify_all();
}

std::shared_ptr<grpc::Channel> FleetLink::open_channel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kTimeToConnect.count());
  // The name may resolve to several balancers.
  arguments.SetLoadBalancingPolicyName("round_robin");
  return grpc::CreateCustomChannel("dns:///" + config_.forward_to->text(),
                                   client_credentials(config_), arguments);
}

void FleetLink::probe_until_closed() {
  std::unique_lock lock(mutex_);
  for (milliseconds pause = kFirstProbePause; !is_closing_;) {
    // A failed channel would wait out gRPC's own backoff, so it is replaced.
    if (!problem_.empty()) channel_ = open_channel();
    grpc::ClientContext context;
    probing_ = &context;
    probe_is_due_ = false;
    lock.unlock();
    std::string problem = probe(channel_, context);
    lock.lock();
    probing_ = nullptr;
    if (is_closing_) break;

    if (problem_.empty() && !problem.empty()) {
      log(Severity::warning, "compiling here, since the pool is of no use: {}", problem);
      pause = kFirstProbePause;
    } else if (!problem_.empty() && problem.empty()) {
      log(Severity::info, "the pool at {} is back", config_.forward_to->text());
    }
    problem_ = std::move(problem);
    has_probed_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, problem_.empty() ? kLongestPause : pause,
                      [&] { return is_closing_ || probe_is_due_; });
    pause = std::min(2 * pause, kLongestPause);
  }
}

std::string FleetLink::probe(const std::shared_ptr<grpc::Channel>& channel,
                             grpc::ClientContext& context) const {
  context.set_deadline(std::chrono::system_clock::now() + kTimeToConnect + milliseconds(1'000));
  v1::StatusResponse member;
  const grpc::Status status = v1::Daemon::NewStub(channel)->Status(&context, {}, &member);
  if (!status.ok()) {
    const bool has_expired = config_.certificate_seconds_left() < 0;
    return has_expired ? "this daemon's certificate has expired"
                       : as_utf8(status.error_message().substr(0, 500));
  }
  if (member.compiler() == compiler_) return "";
  return fmt::format("it has compiler {:.12} of hlod {:.40}, and this daemon has {:.12} of hlod {}",
                     member.compiler(), member.version(), compiler_, HLOD_VERSION);
}

}  // namespace hlod::daemon
