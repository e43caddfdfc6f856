// Helpers for printing hloc's reports and errors.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "support/error.h"
#include "support/text.h"

// How hloc words its reports and its errors.
namespace hlod::hloc {

using Json = nlohmann::ordered_json;

void print_json(const Json& report);

Json text_or_null(const std::string& text);

void warn(std::string_view message);

/// Returns `work()`. If that throws Fault::refused, `path` is put in front of the message.
auto with_path_in_errors(const std::string& path, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.fault() != Fault::refused) throw;
    refuse("{}: {}", path, error.what());
  }
}

}  // namespace hlod::hloc
