// The interface to a remote cache's storage, and its three implementations.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cache/remote/settings.h"
#include "cache/remote/watchdog.h"

namespace hlod::cache::remote {

/// Stores objects by name. It is thread-safe, and throws RemoteError. `get` and `put` may block
/// forever, so call them only through a Watchdog. The constructor does no I/O.
class Backend {
 public:
  explicit Backend(Settings settings) : settings(std::move(settings)) {}
  virtual ~Backend() = default;

  virtual std::optional<std::string> get(const std::string& name, Progress& progress) = 0;
  /// Replaces the object atomically.
  virtual void put(const std::string& name, std::string_view object, Progress& progress) = 0;

  const Settings settings;
};

using SharedBackend = std::shared_ptr<Backend>;

SharedBackend folder_backend(Settings settings);
SharedBackend http_backend(Settings settings);
SharedBackend s3_backend(Settings settings);

}  // namespace hlod::cache::remote
