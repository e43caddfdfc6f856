#include "cache/remote/remote.h"

#include <map>

#include "cache/remote/downloads.h"
#include "cache/remote/uploads.h"
#include "support/text.h"

namespace hlod::cache {
namespace {

using namespace remote;

SharedBackend backend_for(Settings settings) {
  if (settings.scheme == "file") return folder_backend(std::move(settings));
  if (settings.is_bucket()) return s3_backend(std::move(settings));
  return http_backend(std::move(settings));
}

}  // namespace

/// Adds the remote's URL to each warning, and suppresses repeats for ten minutes.
class Warnings {
 public:
  Warnings(std::string url, Remote::Warn warn) : url_(std::move(url)), warn_(std::move(warn)) {}

  void operator()(std::string_view problem) {
    {
      const std::lock_guard lock(mutex_);
      const auto now = Clock::now();
      std::erase_if(recent_, [&](const auto& said) { return now - said.second > kSilence; });
      if (recent_.size() == kMostRecent) recent_.clear();
      if (!recent_.emplace(problem, now).second) return;
    }
    warn_(as_utf8(fmt::format("remote cache {}: {}", url_, problem)));
  }

 private:
  static constexpr std::chrono::minutes kSilence{10};
  static constexpr size_t kMostRecent = 256;

  const std::string url_;
  const Remote::Warn warn_;
  std::mutex mutex_;
  std::map<std::string, Clock::time_point> recent_;
};

struct Remote::Parts {
  Parts(const SharedBackend& backend, Warn warn)
      : warnings(backend->settings.address(), std::move(warn)),
        downloads(backend, watchdog, std::ref(warnings)),
        uploads(backend, watchdog, std::ref(warnings), [this] { downloads.note_upload(); }) {}

  Warnings warnings;
  Watchdog watchdog;
  Downloads downloads;
  Uploads uploads;
};

Remote::Remote(const std::string& url, Warn warn) {
  try {
    Settings settings = Settings::parse(url);
    initial_ = {.url = settings.address(), .read_only = settings.read_only};
    parts_ = std::make_unique<Parts>(backend_for(std::move(settings)), warn);
  } catch (const std::exception& error) {
    initial_ = {.url = harmless_start(url), .problem = error.what()};
    Warnings(initial_.url, std::move(warn))(initial_.problem);
  }
}

Remote::~Remote() = default;

SharedArtifact Remote::fetch(const std::string& key, const std::function<void()>& tick) {
  return parts_ ? parts_->downloads.fetch(key, tick) : nullptr;
}

bool Remote::trusts(const std::string& origin) {
  return parts_ && parts_->downloads.trusts(origin);
}

void Remote::upload(const SharedArtifact& artifact) {
  if (parts_) parts_->uploads.add(artifact);
}

Remote::State Remote::state() const {
  State state = initial_;
  if (parts_) {
    parts_->downloads.add_to(state);
    parts_->uploads.add_to(state);
  }
  state.problem = as_utf8(state.problem);
  return state;
}

}  // namespace hlod::cache
