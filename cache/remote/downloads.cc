#include "cache/remote/downloads.h"

#include "cache/remote/object.h"
#include "support/file_system.h"

namespace hlod::cache::remote {
namespace {

constexpr int kOutagesToOpen = 3;
constexpr std::chrono::milliseconds kWaitForFirstOutcome{500};

/// A lone dropped connection or busy server should not cost a compile.
std::optional<std::string> get_twice(Backend& backend, const std::string& key, Progress& progress) {
  try {
    return backend.get(object_name(key), progress);
  } catch (const Trouble& trouble) {
    if (trouble.kind() != Trouble::outage) throw;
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

Downloads::Downloads(SharedBackend backend, Errands& errands, Remote::Warn warn)
    : backend_(std::move(backend)),
      errands_(errands),
      warn_(std::move(warn)),
      prober_([this] { probe_while_troubled(); }) {}

Downloads::~Downloads() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  prober_.join();
}

SharedArtifact Downloads::fetch(const std::string& key, const Errands::Tick& tick) {
  if (const std::lock_guard lock(mutex_); breaker_open_) {
    ++skipped_;
    return nullptr;
  }
  SharedArtifact artifact;
  std::optional<Trouble> trouble;
  try {
    artifact = download(key, tick);
  } catch (const Trouble& caught) {
    trouble = caught;
  }

  if (trouble &&
      trouble->kind() == Trouble::bad_entry) {  // It says nothing of the remote's health.
    warn_(fmt::format("rejected the entry {}: {}", key, trouble->what()));
    const std::lock_guard lock(mutex_);
    ++rejected_;
    return nullptr;
  }
  {
    const std::lock_guard lock(mutex_);
    if (!trouble) probes_ = 0;
    if (trouble && trouble->kind() != Trouble::unmade) ++errors_;
    outages_ = trouble && trouble->may_pass() ? outages_ + 1 : 0;
  }
  record(trouble);
  return artifact;
}

SharedArtifact Downloads::download(const std::string& key, const Errands::Tick& tick) {
  return errands_.run(backend_->settings.timeout, tick,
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
    // A thread of its own would cost as much as the rest of a hit. Only a network mount can hang,
    // so the keys are read on one only until they are known to be on a local disk.
    if (keys_are_local_) return Keys(settings).contain(origin);
    const auto [trusted, are_local] =
        errands_.run(settings.timeout, {}, [backend = backend_, origin](Progress&) {
          return std::pair(Keys(backend->settings).contain(origin),
                           has_only_local_keys(backend->settings));
        });
    keys_are_local_ = are_local;
    return trusted;
  } catch (const Trouble& trouble) {
    record(trouble);
    return false;
  }
}

void Downloads::probe_while_troubled() {
  for (;;) {
    const std::optional<Trouble> trouble = probe();
    if (closing_) return;
    record(trouble);

    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closing_ || trouble_; });
    if (changed_.wait_for(lock, rest_after(++probes_), [&] { return closing_.load(); })) return;
  }
}

/// Asks for an entry that nothing has, which takes all that a real fetch takes.
std::optional<Trouble> Downloads::probe() {
  try {
    download(std::string(64, '0'), [&] {
      if (closing_) throw Trouble(Trouble::stall, "closing");
    });
    return std::nullopt;
  } catch (const Trouble& trouble) {
    if (trouble.kind() != Trouble::bad_entry) return trouble;
    return Trouble(Trouble::refusal, "it answers for entries that do not exist: is it a cache?");
  }
}

void Downloads::record(const std::optional<Trouble>& trouble) {
  if (trouble) warn_(trouble->what());
  const std::lock_guard lock(mutex_);
  breaker_open_ =
      trouble && trouble->may_pass() &&
      (breaker_open_ || trouble->kind() == Trouble::stall || outages_ >= kOutagesToOpen);
  if (trouble || !has_outcome_) changed_.notify_all();
  trouble_ = trouble;
  has_outcome_ = true;
}

void Downloads::note_upload() {
  const std::lock_guard lock(mutex_);
  if (trouble_ && trouble_->kind() == Trouble::unmade) trouble_.reset();
}

void Downloads::add_to(Remote::State& state) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, start_ + kWaitForFirstOutcome, [&] { return has_outcome_; })) {
    state.problem = "no answer yet";
  }
  if (trouble_) state.problem = trouble_->what();
  if (breaker_open_) state.problem += "; lookups are paused until it recovers";
  state.errors += errors_;
  state.rejected = rejected_;
  state.skipped = skipped_;
}

}  // namespace hlod::cache::remote
