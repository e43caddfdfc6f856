#include "client/hloc/report.h"

#include <nlohmann/json.hpp>

#include "client/progress/display.h"

namespace hlod::hloc {

void print_json(const Json& report) {
  fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void warn(std::string_view message) {
  client::print_notice(fmt::format("hloc: warning: {}", message));
}

}  // namespace hlod::hloc
