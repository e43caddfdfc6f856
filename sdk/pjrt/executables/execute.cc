// Decides where a call of an executable runs: inline on its caller's thread, or in the queue.
#include <algorithm>

#include "sdk/pjrt/executables/run.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

/// Returns whether the run may not overtake the others of its kind: see Queue.
bool is_ordered(const Loaded& loaded) {
  return loaded.signature.has_effects() || loaded.signature.calls_host() ||
         loaded.placement.local_devices.size() < loaded.placement.devices.size();
}

/// Returns whether the program has one of JAX's callbacks.
bool calls_python(const Loaded& loaded) {
  return loaded.signature.calls_host() ||
         std::ranges::any_of(loaded.code().ffi_targets(), [](std::string_view name) {
           return name.ends_with("python_cpu_callback");
         });
}

/// Returns whether the run would have to wait for another, or inherit its failure.
bool is_held_up(const Loaded& loaded, const Run& run) {
  return !run.missing_inputs().empty() ||
         (is_ordered(loaded) && !is_ready(loaded.owner.queue.last_ordered()));
}

bool is_worth_queueing(const Pace& pace, Pace::Length length, const Run& run) {
  // jnp.array is such a run, and its caller may change the original as soon as it has returned.
  if (length == Pace::Length::brief || pace.is_like_copying(run.borrowed_bytes())) return false;
  // A medium run beside a queued one would only compete with it for the pool.
  return length == Pace::Length::lengthy || pace.was_caller_busy() || has_own_runs();
}

void enqueue(abi::Execute& call, Run&& run) {
  const Loaded& loaded = *call.subject->loaded;
  const int device = run.first_device();
  const int64_t held_bytes = run.held_bytes();
  Task task{.inputs = run.missing_inputs(), .done = std::make_shared<Completion>()};
  run.promise_results(call, task.done);
  task.work = [queued = std::make_shared<Run>(std::move(run))] { queued->run_queued(); };
  loaded.owner.queue.add(std::move(task), device, is_ordered(loaded), held_bytes);
}

void execute(abi::Execute& call) {
  caller_is_back();
  const Loaded& loaded = *call.subject->loaded;
  Run run(call);
  // A GPU has a queue of its own.
  if (!loaded.owner.is_asynchronous || residence() == Residence::gpu) return run.run_inline(call);

  // Programs expect their Python callbacks to have run when the call returns, as under XLA's CPU
  // backend. A callback may also call the plugin again, and wait for what it has called.
  if (calls_python(loaded)) {
    for (const Done& input : run.missing_inputs()) input->wait();
    if (const Done last = loaded.owner.queue.last_ordered(); last && is_ordered(loaded))
      last->wait();
    return run.missing_inputs().empty() ? run.run_inline(call) : enqueue(call, std::move(run));
  }

  const Pace::Length length = loaded.pace.expect(run.largest_count());
  const auto is_queued = [&] {
    return is_worth_queueing(loaded.pace, length, run) || is_held_up(loaded, run);
  };
  // While it waits for room, the reason to queue it may go away.
  if (is_queued() && (await_room(), is_queued())) {
    enqueue(call, std::move(run));
  } else {
    run.run_inline(call);
  }
  if (length != Pace::Length::brief) loaded.pace.watch_caller();
}

}  // namespace

void serve_running(Table& table) {
  table.serve<abi::Execute>([](auto& call) { execute(call); });
}

}  // namespace hlod::pjrt
