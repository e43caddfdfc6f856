#include "runtime/model/manifest.h"

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/text.h"

namespace hlod {

Manifest read_manifest(std::string_view text, size_t fixed) try {
  constexpr int kVersion = 1;
  const auto fields = nlohmann::json::parse(text);
  if (const int version = fields.at("version"); version != kVersion) {
    refuse("the manifest has version {}, and this release of hlod reads version {}", version,
           kVersion);
  }
  Manifest manifest;
  fields.at("weights").get_to(manifest.weights);
  manifest.inputs = fields.value("inputs", manifest.inputs);
  manifest.outputs = fields.value("outputs", manifest.outputs);
  if (manifest.weights.size() != fixed) {
    refuse("the manifest names {}, but the executable has {}",
           count_of(std::ssize(manifest.weights), "weight"), count_of(fixed, "fixed argument"));
  }
  for (const auto& names : manifest.weights) {
    if (names.empty()) refuse("the manifest has a weight without a name");
  }
  return manifest;
} catch (const nlohmann::json::exception& error) {
  refuse("the manifest cannot be read: {}", escape_controls(error.what()));
}

}  // namespace hlod
