#include "daemon/jobs/answer.h"

#include <array>
#include <cmath>

namespace hlod::daemon {

std::string_view name(Answer::Source source) {
  return std::array{"miss", "hit", "remote", "joined", "absent", "absent"}[source];
}

Answer answer_from(v1::CompileResponse response, std::string executable) {
  auto artifact = std::make_shared<cache::Artifact>(
      cache::Artifact{.summary = {.key = response.key(),
                                  .level = response.level(),
                                  .target = response.target(),
                                  .replicas = response.replicas(),
                                  .compile_microseconds = std::llround(response.compile_ms() * 1e3),
                                  .argument_bytes = response.memory_bytes().arguments(),
                                  .result_bytes = response.memory_bytes().results(),
                                  .scratch_bytes = response.memory_bytes().scratch()},
                      .hlox = cache::share(std::move(executable))});
  return {Answer::miss, std::move(artifact), std::move(response)};
}

v1::CompileResponse describe(const Answer& answer) {
  v1::CompileResponse response = answer.details;
  response.set_cache(std::string(name(answer.source)));
  response.set_daemon_version(HLOD_VERSION);
  if (!answer.artifact) return response;

  const cache::Summary& summary = answer.artifact->summary;
  response.set_key(summary.key);
  response.set_level(summary.level);
  response.set_target(summary.target);
  response.set_replicas(summary.replicas);
  response.set_compile_ms(static_cast<double>(summary.compile_microseconds) / 1e3);
  response.mutable_memory_bytes()->set_arguments(summary.argument_bytes);
  response.mutable_memory_bytes()->set_results(summary.result_bytes);
  response.mutable_memory_bytes()->set_scratch(summary.scratch_bytes);
  return response;
}

}  // namespace hlod::daemon
