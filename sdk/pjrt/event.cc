#include "sdk/pjrt/event.h"

#include "sdk/pjrt/table.h"

namespace hlod::pjrt {

struct Event {
  Done done;
};

namespace {

Event success;

/// The framework destroys each status that it is given.
Status* outcome_of(const Completion& completion) {
  const Status* failure = completion.failure();
  return failure ? new Status(*failure) : nullptr;
}

Status* await_event(void* call) noexcept {
  const Done& done = static_cast<abi::EventAwait*>(call)->subject->done;
  if (!done) return nullptr;
  done->wait();
  return outcome_of(*done);
}

void call_when_ready(const abi::EventOnReady& call) {
  Completion* completion = call.subject->done.get();
  if (!completion) return call.callback(nullptr, call.context);
  // The framework may destroy the event at once, but whoever finishes the completion keeps it.
  completion->then([completion, callback = call.callback, context = call.context] {
    callback(outcome_of(*completion), context);
  });
}

}  // namespace

Event* event_for(const Done& done) { return has_succeeded(done) ? &success : new Event{done}; }

void serve_events(Table& table) {
  table.serve<abi::EventDestroy>([](auto& call) {
    if (call.subject != &success) delete call.subject;
  });
  table.answer<abi::EventIsReady>([](Event& event) { return is_ready(event.done); });
  table.serve<abi::EventOnReady>([](auto& call) { call_when_ready(call); });
  // These two return the event's own status.
  table.slots[abi::EventAwait::kSlot] = table.slots[abi::EventStatus::kSlot] = await_event;
}

}  // namespace hlod::pjrt
