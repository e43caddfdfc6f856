#include "sdk/pjrt/profiler/profiler.h"

#include <cstring>
#include <optional>
#include <utility>

#include "sdk/pjrt/profiler/abi.h"
#include "sdk/pjrt/profiler/xspace.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

/// Returns the programs that have run in the trace under way, with the lock that guards them.
std::pair<std::unique_lock<std::mutex>, TracedPrograms&> traced_programs() {
  // These are never destroyed, since runs may outlast `main`.
  static auto& mutex = *new std::mutex;
  static auto& programs = *new TracedPrograms;
  return {std::unique_lock(mutex), programs};
}

}  // namespace

/// One session, which a framework starts, stops and collects from in turn.
struct Profiler {
  ~Profiler() { stop(); }

  void start() {
    if (!trace) trace = Trace::start();
  }

  void stop() {
    if (!trace) return;
    threads = trace->stop();
    dropped_events = std::exchange(trace, nullptr)->dropped_events();
    const auto [lock, ran] = traced_programs();
    programs.merge(ran);
    ran.clear();
    xspace.reset();
  }

  void collect(abi::ProfilerCollect& call) {
    if (!xspace) {
      xspace =
          write_xspace(std::exchange(threads, {}), dropped_events, std::exchange(programs, {}));
    }
    if (call.data && call.data != xspace->data()) {
      std::memcpy(call.data, xspace->data(), xspace->size());
    } else {
      call.data = xspace->data();
    }
    call.bytes = xspace->size();
  }

  std::shared_ptr<Trace> trace;  ///< It is null unless the session is under way.
  std::vector<Trace::Thread> threads;
  int64_t dropped_events = 0;
  TracedPrograms programs;
  std::optional<std::string> xspace;
};

void note_for_profiler(const std::shared_ptr<const Loaded>& loaded, const hlod::Executable& code) {
  const std::shared_ptr<Trace> trace = Trace::current();
  if (!trace || trace->is_full()) return;
  const auto [lock, programs] = traced_programs();
  // If the trace has stopped meanwhile, nothing would let go of the program.
  if (Trace::current() == trace) programs.try_emplace(code.id(), loaded, &code);
}

void serve_profiler(Table& table) {
  using Command = abi::ProfilerCommand;
  // The calls about a status have the same form as those of the main table.
  static const abi::ProfilerFunctions functions{
      {sizeof functions},
      table.slots[abi::StatusDestroy::kSlot],
      table.slots[abi::StatusMessage::kSlot],
      table.slots[abi::StatusCode::kSlot],
      function_for<abi::ProfilerCreate>([](auto& call) { call.answer = new Profiler; }),
      function_for<Command>([](auto& call) { delete call.subject; }),
      function_for<Command>([](auto& call) { call.subject->start(); }),
      function_for<Command>([](auto& call) { call.subject->stop(); }),
      function_for<abi::ProfilerCollect>([](auto& call) { call.subject->collect(call); })};
  static abi::ProfilerExtension extension{{}, &functions};
  table.extend(extension);
}

}  // namespace hlod::pjrt
