#include "client/settings.h"

#include "support/environment.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod::client {
namespace {

template <class Number>
void read_number(const char* name, Number least, Number& number) {
  constexpr Number kMost = 1'000'000'000;
  const std::string text = environment_variable(name);
  if (text.empty()) return;
  number = parse_number<Number>(text).value_or(-1);
  if (!(number >= least && number <= kMost)) {
    fail(Fault::usage, "{} takes a {} from {} to {}, not '{}'", name,
         std::is_integral_v<Number> ? "whole number" : "number of seconds", least, kMost, text);
  }
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings{.endpoint = environment_variable("HLOD_ENDPOINT"),
                    .cache_dir = environment_variable("HLOD_CACHE_DIR"),
                    .remote_cache = environment_variable("HLOD_REMOTE_CACHE"),
                    .system_endpoint = environment_variable("HLOD_SYSTEM_ENDPOINT"),
                    .user_endpoint = environment_variable("HLOD_USER_ENDPOINT"),
                    .service_user = environment_variable("HLOD_SERVICE_USER"),
                    .strict = switch_from_environment("HLOD_STRICT", false),
                    .verify = switch_from_environment("HLOD_VERIFY", false)};
  read_number("HLOD_RETRY_TRIES", 1, settings.retry.tries);
  read_number("HLOD_RETRY_FIRST_PAUSE", 0.0, settings.retry.first_pause_seconds);
  read_number("HLOD_RETRY_LONGEST_PAUSE", 0.0, settings.retry.longest_pause_seconds);
  read_number("HLOD_DEADLINE", 0.0, settings.deadline_seconds);
  read_number("HLOD_RECOMPILE_WARNING", 0, settings.recompiles_to_warn);
  return settings;
}

}  // namespace hlod::client
