#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace hlod::client {

struct HttpPost {
  std::string socket_name;  ///< In the abstract namespace.
  std::string path;
  std::array<std::string_view, 2> body;  ///< A protobuf message, in two pieces.
  /// Called before each wait, and says how long that may last. It may throw, which hangs up.
  std::function<std::chrono::duration<double>()> tick;
  /// Sees the connected socket before a byte is sent, and may hang up by returning false.
  std::function<bool(int socket)> approve;
  /// Whether to use the connection that the process keeps. The request may then be sent twice.
  bool may_reuse = false;
};

struct HttpAnswer {
  enum Ending { whole, unconnected, hung_up, garbled };
  static constexpr long kOk = 200;

  Ending ending = garbled;  ///< Also for an answer of any type but protobuf.
  long status = 0;
  std::string body;
};

HttpAnswer http_post(const HttpPost& post);

}  // namespace hlod::client
