#include "daemon/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/environment.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance("hlod", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return instance;
}

spdlog::level::level_enum level_of(Severity severity) {
  using namespace spdlog::level;
  return std::array{debug, info, warn, err}[static_cast<size_t>(severity)];
}

/// JOURNAL_STREAM may have been inherited by a process whose output goes elsewhere, so it is
/// compared with standard error.
bool writes_to_journal() {
  static const bool does = [] {
    struct stat facts{};
    return ::fstat(STDERR_FILENO, &facts) == 0 &&
           environment_variable("JOURNAL_STREAM") ==
               fmt::format("{}:{}", facts.st_dev, facts.st_ino);
  }();
  return does;
}

}  // namespace

void start_logging(Severity least) {
  logger().set_level(level_of(least));
  logger().set_pattern(writes_to_journal() ? "%v" : "%Y-%m-%dT%H:%M:%S.%e hlod[%P] %l: %v");
}

bool is_logged(Severity severity) { return logger().should_log(level_of(severity)); }

void log_line(Severity severity, std::string_view message) {
  // The journal adds the time and the process itself, and takes syslog's priority from a prefix.
  constexpr std::array kPriorities = {"<7>", "<6>", "<4>", "<3>"};
  std::string line = writes_to_journal() ? kPriorities[static_cast<size_t>(severity)] : "";
  line += escape_controls(message);
  logger().log(level_of(severity), spdlog::string_view_t(line));
}

}  // namespace hlod::daemon
