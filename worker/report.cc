#include "worker/report.h"

#include <nlohmann/json.hpp>

#include "support/text.h"

namespace hlod::worker {

std::string inspect_as_json(compiler::Compilation& compilation) {
  using Json = nlohmann::ordered_json;
  const compiler::Inspection found = compilation.inspect();
  Json buffers = Json::array();
  for (const auto& [type, bytes, kind, made_by] : found.largest_buffers) {
    buffers.push_back(
        {{"type", type}, {"bytes", bytes}, {"kind", kind}, {"made_by", as_utf8(made_by)}});
  }
  const auto list = [](const std::vector<compiler::Inspection::Kernel>& all) {
    Json kernels = Json::array();
    for (const auto& [kind, work, steps] : all) {
      kernels.push_back({{"kind", kind}, {"work", work}, {"steps", steps}});
    }
    return kernels;
  };
  Json preparation;
  if (!found.prepared.empty()) {
    preparation = {{"results", found.prepared},
                   {"bytes", found.prepared_bytes},
                   {"kernels", list(found.preparation_kernels)}};
  }
  const compiler::Options& options = compilation.options();
  return Json{{"kind", "module"},
              {"key", compilation.key()},
              {"level", name(options.level)},
              {"target", to_string(options.target)},
              {"replicas", options.replicas},
              {"fixed", options.fixed},
              {"parameters", found.parameters},
              {"results", found.results},
              {"ops", found.ops},
              {"memory_bytes",
               {{"arguments", found.argument_bytes},
                {"results", found.result_bytes},
                {"scratch", found.scratch_bytes},
                {"constants", found.constant_bytes},
                {"code", found.code_bytes}}},
              {"largest_buffers", buffers},
              {"kernels", list(found.kernels)},
              {"preparation", preparation}}
      .dump();
}

}  // namespace hlod::worker
