#include "sdk/c/options.h"

#include "client/tiered/load.h"
#include "sdk/c/settings.h"

namespace hlod::sdk {

Call::Call(const hlod_compile_options* given) : known_(known_part_of(given)) {
  if (known_.replicas < 0) fail(Fault::usage, "options.replicas is {}", known_.replicas);
  if (known_.fixed_count > 0 && !known_.fixed) fail(Fault::usage, "options.fixed is null");
  if (!(known_.deadline_seconds >= 0)) {
    fail(Fault::usage, "options.deadline_seconds is {}", known_.deadline_seconds);
  }
}

client::Settings Call::settings() {
  client::Settings all = library_settings();
  if (known_.strict != 0) all.strict = known_.strict > 0;
  if (known_.tries != 0) all.retry.tries = known_.tries;
  if (known_.first_pause_seconds != 0) all.retry.first_pause_seconds = known_.first_pause_seconds;
  if (known_.longest_pause_seconds != 0) {
    all.retry.longest_pause_seconds = known_.longest_pause_seconds;
  }
  if (known_.on_warning) {
    all.on_warning = [this](const std::string& warning) {
      known_.on_warning(warning.c_str(), known_.context);
    };
  }
  return all;
}

client::CompileOptions Call::options() {
  client::CompileOptions all;
  if (known_.level) all.level = parse_client_level(known_.level);
  if (known_.target) all.target = parse_target(known_.target);
  if (known_.replicas != 0) all.replicas = known_.replicas;
  all.fixed.assign(known_.fixed, known_.fixed + known_.fixed_count);
  if (known_.label) all.label = known_.label;
  all.use_cache = known_.no_cache == 0;
  all.deadline_seconds = known_.deadline_seconds;
  if (known_.interrupted) all.interrupted = [this] { return known_.interrupted(known_.context); };
  if (known_.on_progress || known_.show_progress) {
    all.on_progress = [this](const v1::Job& job) { report(job); };
  }
  return client::for_this_process(std::move(all));
}

void Call::report(const v1::Job& job) {
  if (known_.show_progress) display_.show(job);
  const hlod_progress progress{job.phase().c_str(), job.fraction(), job.elapsed_seconds(),
                               job.id()};
  if (known_.on_progress) known_.on_progress(&progress, known_.context);
}

}  // namespace hlod::sdk
