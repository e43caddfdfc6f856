#include "cache/remote/uploads.h"

#include "cache/remote/object.h"
#include "support/text.h"

namespace hlod::cache::remote {
namespace {

constexpr size_t kSenders = 4;
constexpr uint32_t kMostPending = 10'000;
constexpr uint64_t kMostPendingBytes = 512 << 20;
constexpr int kTries = 12;
constexpr int kTriesWhileClosing = 3;

}  // namespace

Uploads::Uploads(SharedBackend backend, Watchdog& watchdog, Remote::Warn warn,
                 std::function<void()> on_success)
    : backend_(std::move(backend)),
      watchdog_(watchdog),
      warn_(std::move(warn)),
      on_success_(std::move(on_success)) {
  if (backend_->settings.read_only) return;
  while (senders_.size() < kSenders) senders_.emplace_back([this] { send_until_closed(); });
}

Uploads::~Uploads() {
  uint64_t goal = 0;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    goal = sent_ + pending_;
    give_up_at_ = Clock::now() + backend_->settings.flush_timeout;
  }
  changed_.notify_all();
  for (std::thread& sender : senders_) sender.join();
  if (const uint64_t unsent = goal - sent_) {
    warn_(fmt::format("stopping with {} unsent", count_of(unsent, "upload")));
  }
}

void Uploads::add(const SharedArtifact& artifact) {
  if (backend_->settings.read_only) return;
  {
    const std::lock_guard lock(mutex_);
    if (pending_ < kMostPending && pending_bytes_ < kMostPendingBytes) {
      ++pending_;
      pending_bytes_ += artifact->hlox.size();
      // Thousands may wait while the remote is down, so none may hold a descriptor.
      Artifact waiting{artifact->summary, artifact->hlox.without_file(), artifact->origin};
      queue_.push_back({std::make_shared<Artifact>(std::move(waiting)), kTries});
      changed_.notify_one();
      return;
    }
    ++dropped_;
  }
  warn_("dropping uploads, as too many are waiting");
}

void Uploads::send_until_closed() {
  while (std::optional<Upload> upload = next()) {
    const std::optional<RemoteError> error = send(upload->artifact);
    if (error) {
      warn_(fmt::format("cannot upload: {}", error->what()));
    } else {
      on_success_();
    }
    settle(std::move(*upload), error);
  }
}

std::optional<Uploads::Upload> Uploads::next() {
  std::unique_lock lock(mutex_);
  while (!closing_ && (queue_.empty() || Clock::now() < backoff_until_)) {
    if (queue_.empty()) {
      changed_.wait(lock);
    } else {
      changed_.wait_for(lock, backoff_until_ - Clock::now());
    }
  }
  if (queue_.empty() || Clock::now() > give_up_at_.load()) return std::nullopt;
  Upload upload = std::move(queue_.front());
  queue_.pop_front();
  upload.sent_before = sent_;
  return upload;
}

std::optional<RemoteError> Uploads::send(const SharedArtifact& artifact) {
  // Nobody waits for an upload, and servers take longer to write than to read.
  const auto timeout = 2 * backend_->settings.timeout;
  const auto tick = [&] {
    if (Clock::now() > give_up_at_.load())
      throw RemoteError(RemoteError::timed_out, "the daemon is stopping");
  };
  try {
    std::string object =
        watchdog_.run(timeout, tick, [backend = backend_, artifact](auto& progress) {
          const Keys keys(backend->settings);
          progress.stop_clock();
          return pack(*artifact, keys);
        });
    watchdog_.run(timeout, tick,
                  [backend = backend_, name = object_name(artifact->summary.key),
                   object = std::move(object)](Progress& progress) {
                    backend->put(name, object, progress);
                    return true;
                  });
    return std::nullopt;
  } catch (const RemoteError& error) {
    return error;
  }
}

void Uploads::settle(Upload upload, const std::optional<RemoteError>& error) {
  const std::lock_guard lock(mutex_);
  const bool is_retryable = error && error->is_retryable();
  problem_ = error ? error->what() : "";
  if (error) ++errors_;
  if (!is_retryable) {
    failures_ = 0;
    backoff_until_ = {};
  } else if (Clock::now() >= backoff_until_) {  // Senders that fail together count once.
    backoff_until_ = Clock::now() + backoff_after(failures_++);
  }
  if (closing_) {
    upload.tries_left = std::min(upload.tries_left, kTriesWhileClosing);
    const bool is_silent =
        error && error->kind() == RemoteError::timed_out && sent_ == upload.sent_before;
    if (is_silent) give_up_at_ = Clock::now();
  }

  if (is_retryable && --upload.tries_left > 0) {
    queue_.push_back(std::move(upload));
    return;
  }
  ++(error ? dropped_ : sent_);
  --pending_;
  pending_bytes_ -= upload.artifact->hlox.size();
}

void Uploads::add_to(Remote::State& state) {
  const std::lock_guard lock(mutex_);
  if (state.problem.empty() && !problem_.empty()) state.problem = "cannot upload: " + problem_;
  state.pending_uploads = pending_;
  state.uploads = sent_;
  state.dropped_uploads = dropped_;
  state.errors += errors_;
}

}  // namespace hlod::cache::remote
