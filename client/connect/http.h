// One HTTP request to a daemon, through libcurl.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace hlod::client {

struct HttpPost {
  std::string socket_name;  ///< In the abstract namespace.
  std::string path;
  std::string_view body;  ///< A serialized protobuf message.

  /// Called before each wait, and returns how long that wait may last. It may throw to hang up.
  std::function<std::chrono::duration<double>()> tick;

  /// Called with the connected socket before anything is sent. Returning false hangs up.
  std::function<bool(int socket)> approve;
};

struct HttpAnswer {
  enum Ending { whole, unconnected, hung_up, garbled };
  static constexpr long kOk = 200;

  Ending ending = garbled;  ///< An answer that is not protobuf counts as garbled.
  long status = 0;
  std::string body;
};

HttpAnswer http_post(const HttpPost& post);

}  // namespace hlod::client
