// The daemon's log, on standard error. Only log.cc includes spdlog, which is slow to compile.
#pragma once

#include <fmt/core.h>

#include <array>
#include <string_view>

namespace hlod::daemon {

enum class Severity { debug, info, warning, error };

inline constexpr std::array<std::string_view, 4> kSeverityNames = {"debug", "info", "warning",
                                                                   "error"};

void start_logging(Severity least);
bool is_logged(Severity severity);

/// Escapes control characters, so that quoted input cannot pass for another line.
void log_line(Severity severity, std::string_view message);

template <class... Args>
void log(Severity severity, fmt::format_string<Args...> message, Args&&... args) {
  if (is_logged(severity)) log_line(severity, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace hlod::daemon
