#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cache/remote/settings.h"
#include "cache/remote/watchdog.h"

namespace hlod::cache::remote {

/// Where objects lie. It is safe on any thread and throws RemoteError. Its calls may block for
/// ever, so only errands make them; making one touches nothing.
class Backend {
 public:
  explicit Backend(Settings settings) : settings(std::move(settings)) {}
  virtual ~Backend() = default;

  virtual std::optional<std::string> get(const std::string& name, Progress& progress) = 0;
  /// Readers see all of the old object or all of the new.
  virtual void put(const std::string& name, std::string_view object, Progress& progress) = 0;

  const Settings settings;
};

using SharedBackend = std::shared_ptr<Backend>;

SharedBackend folder_backend(Settings settings);
SharedBackend http_backend(Settings settings);
SharedBackend s3_backend(Settings settings);

}  // namespace hlod::cache::remote
