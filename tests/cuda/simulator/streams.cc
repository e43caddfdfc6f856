// Contexts, streams, events and graphs.

#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "support/environment.h"
#include "tests/cuda/simulator/machine.h"

namespace hlod::simulator {
namespace {

/// A real queue is finite too: a caller that fills it waits.
constexpr size_t kLongestQueue = 1024;

using Graph = std::vector<Work>;

struct Event {
  Gpu& gpu = current_gpu();
  Stream* stream = nullptr;
  uint64_t count = 0;
};

thread_local std::vector<Gpu*> contexts;
thread_local std::string last_error;
const Gpu* running = nullptr;

void await_end_of_pause() {
  while (std::filesystem::exists(environment_variable("HLOD_SIMULATED_PAUSE"))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

int64_t setting(const char* variable, int64_t otherwise) {
  const std::string text = environment_variable(variable);
  return text.empty() ? otherwise : std::stoll(text);
}

void log(std::string_view line) {
  static auto* const file =
      new std::ofstream(environment_variable("HLOD_SIMULATOR_LOG"), std::ios::app);
  *file << line << std::endl;
}

Gpu& current_gpu() {
  if (contexts.empty()) throw Refusal(kInvalidContext, "the thread has no context");
  return *contexts.back();
}

const Gpu& running_gpu() { return *running; }

Status call(const std::function<void()>& body) try {
  static auto* const mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  body();
  return kSuccess;
} catch (const std::exception& error) {
  last_error = error.what();
  const auto* refusal = dynamic_cast<const Refusal*>(&error);
  return refusal ? refusal->status : kInvalidValue;
}

Stream& Stream::of(Handle stream) {
  auto* own = static_cast<Stream*>(stream);
  if (!own || &own->gpu != &current_gpu()) {
    throw Refusal(kInvalidHandle, "the stream is not of the current context");
  }
  return *own;
}

void Stream::submit(std::string_view what, Work work) {
  if (gpu.failure) throw Refusal(kLaunchFailed, *gpu.failure);
  if (capture) return capture->push_back(std::move(work));
  log(what);
  queue_.push_back(std::move(work));
  if (queue_.size() > kLongestQueue) finish(finished_ + 1);
}

void Stream::forbid_capture() const {
  if (capture) throw Refusal(kNotWhileCapturing, "that cannot be captured");
}

void Stream::finish(uint64_t count) {
  for (const Gpu* const before = std::exchange(running, &gpu);; ++finished_) {
    if (finished_ >= count || gpu.failure) {
      running = before;
      break;
    }
    try {
      queue_.front()();
    } catch (const std::exception& error) {
      gpu.failure = error.what();
    }
    queue_.pop_front();
  }
  if (gpu.failure) throw Refusal(kLaunchFailed, *gpu.failure);
}

extern "C" {

Status cuGetErrorString(Status, const char** text) {
  *text = last_error.c_str();
  return kSuccess;
}

Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call([&] {
    static auto* const gpus = new std::map<int, Gpu>;
    log("open " + std::to_string(device));
    const size_t bytes = setting("HLOD_SIMULATED_BYTES", int64_t{4} << 30);
    *context = &gpus->try_emplace(device, Gpu{device, bytes}).first->second;
  });
}

Status cuCtxPushCurrent_v2(Handle context) {
  contexts.push_back(static_cast<Gpu*>(context));
  return kSuccess;
}

Status cuCtxPopCurrent_v2(Handle* context) {
  return call([&] {
    *context = &current_gpu();
    contexts.pop_back();
  });
}

Status cuCtxEnablePeerAccess(Handle peer, unsigned) {
  return peer == &current_gpu() ? kInvalidValue : kSuccess;
}

Status cuStreamCreate(Handle* stream, unsigned) {
  return call([&] { *stream = new Stream; });
}

Status cuStreamSynchronize(Handle stream) {
  await_end_of_pause();
  return call([&] {
    Stream::of(stream).forbid_capture();
    log("wait");
    Stream::of(stream).finish();
  });
}

Status cuEventCreate(Handle* event, unsigned) {
  return call([&] { *event = new Event; });
}

Status cuEventRecord(Handle event, Handle stream) {
  return call([&] {
    Event& own = *static_cast<Event*>(event);
    own.stream = &Stream::of(stream);
    own.stream->forbid_capture();
    if (&own.gpu != &own.stream->gpu) throw Refusal(kInvalidHandle, "it is another GPU's event");
    own.count = own.stream->submitted();
  });
}

Status cuEventSynchronize(Handle event) {
  await_end_of_pause();
  return call([&] {
    log("wait");
    if (const Event& own = *static_cast<Event*>(event); own.stream) own.stream->finish(own.count);
  });
}

Status cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  return call([&] {
    Stream::of(stream).forbid_capture();
    Stream::of(stream).submit("follow", [awaited = *static_cast<Event*>(event)] {
      if (awaited.stream) awaited.stream->finish(awaited.count);
    });
  });
}

Status cuEventDestroy_v2(Handle event) { return destroy<Event>(event); }

Status cuStreamBeginCapture_v2(Handle stream, int) {
  return call([&] {
    Stream::of(stream).forbid_capture();
    log("capture");
    Stream::of(stream).capture.emplace();
  });
}

Status cuStreamEndCapture(Handle stream, Handle* graph) {
  return call([&] { *graph = new Graph(std::exchange(Stream::of(stream).capture, {}).value()); });
}

Status cuGraphInstantiateWithFlags(Handle* ready, Handle graph, unsigned long long) {
  return call([&] { *ready = new Graph(*static_cast<Graph*>(graph)); });
}

/// A graph that is destroyed meanwhile still runs.
Status cuGraphLaunch(Handle ready, Handle stream) {
  return call([&] {
    Stream::of(stream).forbid_capture();
    Stream::of(stream).submit("graph", [graph = *static_cast<Graph*>(ready)] {
      for (const Work& work : graph) work();
    });
  });
}

Status cuGraphDestroy(Handle graph) { return destroy<Graph>(graph); }
Status cuGraphExecDestroy(Handle ready) { return destroy<Graph>(ready); }

}  // extern "C"

}  // namespace hlod::simulator
