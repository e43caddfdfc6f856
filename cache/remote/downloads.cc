#include "cache/remote/downloads.h"

#include "cache/remote/object.h"
#include "support/blocking.h"
#include "support/file_system.h"

namespace hlod::cache::remote {
namespace {

constexpr int kErrorsToOpen = 3;
constexpr std::chrono::milliseconds kWaitForFirstOutcome{500};

/// Tries twice, so that one dropped connection or busy server does not cause a compile.
std::optional<std::string> get_twice(Backend& backend, const std::string& key, Progress& progress) {
  try {
    return backend.get(object_name(key), progress);
  } catch (const RemoteError& error) {
    if (error.kind() != RemoteError::transient) throw;
    return backend.get(object_name(key), progress);
  }
}

bool has_only_local_keys(const Settings& settings) {
  const auto is_local = [](const std::string& path) {
    return path.empty() || !file_system_of(path).is_network;
  };
  return is_local(settings.sign_key) && std::ranges::all_of(settings.trust, is_local);
}

}  // namespace

Downloads::Downloads(SharedBackend backend, Watchdog& watchdog, Remote::Warn warn)
    : backend_(std::move(backend)),
      watchdog_(watchdog),
      warn_(std::move(warn)),
      prober_([this] { probe_while_failing(); }) {}

Downloads::~Downloads() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  prober_.join();
}

SharedArtifact Downloads::fetch(const std::string& key, const Watchdog::Tick& tick) {
  if (const std::lock_guard lock(mutex_); breaker_open_) {
    ++skipped_;
    return nullptr;
  }
  SharedArtifact artifact;
  std::optional<RemoteError> error;
  try {
    artifact = download(key, tick);
  } catch (const RemoteError& caught) {
    error = caught;
  }

  if (error &&
      error->kind() == RemoteError::bad_entry) {  // It says nothing of the remote's health.
    warn_(fmt::format("rejected the entry {}: {}", key, error->what()));
    const std::lock_guard lock(mutex_);
    ++rejected_;
    return nullptr;
  }
  {
    const std::lock_guard lock(mutex_);
    if (!error) probes_ = 0;
    if (error && error->kind() != RemoteError::not_created) ++errors_;
    transient_errors_ = error && error->is_retryable() ? transient_errors_ + 1 : 0;
  }
  record(error);
  return artifact;
}

SharedArtifact Downloads::download(const std::string& key, const Watchdog::Tick& tick) {
  return watchdog_.run(backend_->settings.timeout, tick,
                       [backend = backend_, key](Progress& progress) -> SharedArtifact {
                         const Keys keys(backend->settings);
                         const auto object = get_twice(*backend, key, progress);
                         if (!object) return nullptr;
                         progress.stop_clock();
                         auto artifact = std::make_shared<Artifact>(unpack(*object, key, keys));
                         if (artifact->origin.empty()) artifact->origin = kUnsignedOrigin;
                         return artifact;
                       });
}

bool Downloads::trusts(const std::string& origin) {
  const Settings& settings = backend_->settings;
  if (!settings.checks_signatures()) return origin == kUnsignedOrigin;
  try {
    // Starting a watchdog thread would cost as much as the rest of a hit. Only a network mount can
    // hang, so the watchdog is used only until the key files are known to be on a local disk.
    if (keys_are_local_) return Keys(settings).contain(origin);
    about_to_block();
    const auto [trusted, are_local] =
        watchdog_.run(settings.timeout, {}, [backend = backend_, origin](Progress&) {
          return std::pair(Keys(backend->settings).contain(origin),
                           has_only_local_keys(backend->settings));
        });
    keys_are_local_ = are_local;
    return trusted;
  } catch (const RemoteError& error) {
    record(error);
    return false;
  }
}

void Downloads::probe_while_failing() {
  for (;;) {
    const std::optional<RemoteError> error = probe();
    if (closing_) return;
    record(error);

    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closing_ || last_error_; });
    if (changed_.wait_for(lock, backoff_after(++probes_), [&] { return closing_.load(); })) return;
  }
}

/// Fetches a key that no entry has, which exercises everything that a real fetch needs.
std::optional<RemoteError> Downloads::probe() {
  try {
    download(std::string(64, '0'), [&] {
      if (closing_) throw RemoteError(RemoteError::timed_out, "closing");
    });
    return std::nullopt;
  } catch (const RemoteError& error) {
    if (error.kind() != RemoteError::bad_entry) return error;
    return RemoteError(RemoteError::permanent,
                       "it answers for entries that do not exist: is it a cache?");
  }
}

void Downloads::record(const std::optional<RemoteError>& error) {
  if (error) warn_(error->what());
  const std::lock_guard lock(mutex_);
  breaker_open_ = error && error->is_retryable() &&
                  (breaker_open_ || error->kind() == RemoteError::timed_out ||
                   transient_errors_ >= kErrorsToOpen);
  if (error || !has_outcome_) changed_.notify_all();
  last_error_ = error;
  has_outcome_ = true;
}

void Downloads::note_upload() {
  const std::lock_guard lock(mutex_);
  if (last_error_ && last_error_->kind() == RemoteError::not_created) last_error_.reset();
}

void Downloads::add_to(Remote::State& state) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, start_ + kWaitForFirstOutcome, [&] { return has_outcome_; })) {
    state.problem = "no answer yet";
  }
  if (last_error_) state.problem = last_error_->what();
  if (breaker_open_) state.problem += "; lookups are paused until it recovers";
  state.errors += errors_;
  state.rejected = rejected_;
  state.skipped = skipped_;
}

}  // namespace hlod::cache::remote
