#include "runtime/cuda/graphs.h"

#include <algorithm>

#include "runtime/cuda/memory.h"

namespace hlod::cuda {
namespace {

using api::check;
using api::driver;
using api::OwnedHandle;

constexpr size_t kMostRemembered = 8;

OwnedHandle capture(api::Handle stream, const std::function<void()>& queue_steps) {
  check(driver().cuStreamBeginCapture_v2(stream, api::kCaptureThisThread), "capture a graph");
  std::exception_ptr failure;
  try {
    queue_steps();
  } catch (...) {
    failure = std::current_exception();
  }
  api::Handle captured = nullptr, ready = nullptr;
  const api::Status status = driver().cuStreamEndCapture(stream, &captured);
  const OwnedHandle graph(captured, driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(status, "capture a graph");
  check(with_room([&] { return driver().cuGraphInstantiateWithFlags(&ready, captured, 0); }),
        "prepare a graph");
  return {ready, driver().cuGraphExecDestroy};
}

}  // namespace

void Graphs::queue(const std::vector<void*>& addresses, api::Handle stream,
                   const std::function<void()>& queue_steps) {
  const auto seen = std::ranges::find(recent_, addresses, &Entry::addresses);
  if (seen == recent_.end()) {
    if (recent_.size() == kMostRemembered) recent_.pop_back();
    recent_.push_front({addresses});
    return queue_steps();
  }
  recent_.splice(recent_.begin(), recent_, seen);
  if (!seen->graph) seen->graph = capture(stream, queue_steps);
  check(driver().cuGraphLaunch(seen->graph.get(), stream), "launch a graph");
}

}  // namespace hlod::cuda
