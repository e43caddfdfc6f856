#include "client/hloc/one_shot.h"

#include "client/compilation.h"
#include "worker/launch/one_shot.h"

namespace hlod::hloc {
namespace {

/// Returns the frame that ends the job.
Frame ask(Frame::Kind job, std::string_view module, const client::CompileOptions& options,
          const DumpListener& on_dump) {
  protocol::check_module_size(module.size());
  const client::Retry deadline(client::deadline_of(options, client::Settings::from_environment()),
                               {});
  const Channel::Tick tick = [&] { deadline.time_left(); };
  return ask_one_shot_worker(job, client::request_for(options).SerializeAsString(), module, tick,
                             [&](const Frame& file) { on_dump(file.head, file.body); });
}

}  // namespace

client::Compiled compile_one_shot(Frame::Kind job, std::string_view module,
                                  const client::CompileOptions& options,
                                  const DumpListener& on_dump) {
  Frame done = ask(job, module, options, on_dump);
  v1::CompileResponse response;
  response.ParseFromString(done.head);
  response.set_cache("miss");
  return {std::move(response), std::move(done.body)};
}

std::string inspect_one_shot(std::string_view module, const client::CompileOptions& options) {
  return ask(Frame::inspect, module, options, {}).body;
}

}  // namespace hlod::hloc
