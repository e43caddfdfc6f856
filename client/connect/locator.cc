#include "client/connect/locator.h"

#include <unistd.h>

#include <atomic>
#include <random>

#include "client/connect/call.h"
#include "client/connect/launch.h"

namespace hlod::client {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kSpareNames = 8;
/// Another user may have bound a name without listening on it. The only sign is that daemons
/// started there never answer, so after this many starts the next name is tried.
constexpr size_t kStartsPerName = 3;
constexpr std::chrono::seconds kRefusalLasts{10};

/// What this process last learned about a service. It only saves connection attempts, so races are
/// harmless.
struct ServiceState {
  std::atomic<bool> answered;
  std::atomic<Clock::time_point> refused_until;
};

Endpoint system_service(const Settings& settings) {
  return Endpoint::parse(settings.system_endpoint.empty() ? "@hlod" : settings.system_endpoint);
}

Endpoint user_service(const Settings& settings) {
  if (!settings.user_endpoint.empty()) return Endpoint::parse(settings.user_endpoint);
  return Endpoint::parse(fmt::format("@hlod-user-{}", ::geteuid()));
}

bool ask_service(const Endpoint& service, ServiceState& last, const DaemonLocator::Ask& ask) {
  if (!last.answered && (Clock::now() < last.refused_until.load() || !service.has_listener())) {
    return false;
  }
  try {
    return last.answered = ask(service);
  } catch (const ForeignEndpoint&) {
    last.refused_until = Clock::now() + kRefusalLasts;
    return last.answered = false;
  }
}

/// The spare names are numbered, so that all clients agree on them. The last one is random and
/// belongs to this process, so that no other user can take it in advance.
Endpoint spare_name(const Endpoint& first, int number) {
  static std::atomic<uint64_t> secret;
  if (uint64_t unset = 0; secret == unset) {
    std::random_device random;
    secret.compare_exchange_strong(unset, uint64_t{random()} << 32 | random());
  }
  const uint64_t suffix = number < kSpareNames ? number : secret.load();
  return Endpoint::parse(fmt::format("{}-{:x}", first.text(), suffix));
}

}  // namespace

Endpoint own_endpoint(const Settings& settings) {
  if (!settings.endpoint.empty()) return Endpoint::parse(settings.endpoint);
  return Endpoint::private_for(find_program(settings, "hlod"), settings.cache_dir,
                               settings.remote_cache);
}

bool DaemonLocator::ask_running(const Ask& ask) {
  if (settings_.endpoint.empty()) return ask_services(ask) || ask_private(ask);
  return ask(own_endpoint(settings_));
}

void DaemonLocator::ask_or_start(const Ask& ask, Retry& retry) {
  if (ask_running(ask)) return;
  Endpoint endpoint = own_endpoint(settings_);
  if (!vacant_.empty()) {
    const size_t choice = failed_starts_ / kStartsPerName;
    endpoint = choice < std::min<size_t>(vacant_.size(), 2) ? vacant_[choice] : vacant_.back();
  }
  if (endpoint.name() == system_service(settings_).name() ||
      endpoint.name() == user_service(settings_).name()) {
    throw protocol::Unavailable(fmt::format(
        "no service answers at {}, and only systemctl may start one there", endpoint.text()));
  }
  launch_daemon(settings_, endpoint, retry);
  if (ask_running(ask)) return;
  ++failed_starts_;
  throw protocol::Unavailable(fmt::format("no daemon answers at {}", endpoint.text()));
}

bool DaemonLocator::ask_services(const Ask& ask) const {
  static ServiceState system, user;
  if (!settings_.cache_dir.empty() || !settings_.remote_cache.empty() ||
      environment_configures_daemon()) {
    return false;
  }
  return ask_service(system_service(settings_), system, ask) ||
         ask_service(user_service(settings_), user, ask);
}

bool DaemonLocator::ask_private(const Ask& ask) {
  const Endpoint first = own_endpoint(settings_);
  vacant_.clear();
  for (int number = 0; number <= kSpareNames; ++number) {
    const Endpoint endpoint = number == 0 ? first : spare_name(first, number);
    try {
      if ((number == 0 || endpoint.has_listener()) && ask(endpoint)) return true;
      vacant_.push_back(endpoint);
    } catch (const ForeignEndpoint&) {
      if (number == kSpareNames) throw;
    }
  }
  return false;
}

}  // namespace hlod::client
