// What a worker waits for when it asks the daemon for 100 kernels of 1 to 4 KB, or hands them over.
// Both ends are the real ones, on two threads with a socket between them.

#include <malloc.h>

#include <algorithm>
#include <thread>

#include "daemon/jobs/kernels.h"
#include "support/sha256.h"
#include "tests/cache/folder.h"
#include "worker/parent_kernels.h"

namespace hlod::daemon {
namespace {

using Clock = std::chrono::steady_clock;
using Entries = std::vector<compiler::KernelStore::Entry>;

constexpr int kModules = 50;
constexpr int kKernels = 100;

Entries kernels_of(int module) {
  Entries entries;
  for (int i = 0; i < kKernels; ++i) {
    entries.push_back(
        {sha256_hex(fmt::format("{} {}", module, i)), cache::noise(1024 + 31 * i, i)});
  }
  return entries;
}

void serve(Descriptor socket, cache::Folder& folder) {
  Channel worker(std::move(socket));
  cache::Cache cache = folder.open();
  Counters counters;
  for (Frame frame; (frame = worker.receive()).kind != Frame::done;) {
    if (frame.kind == Frame::keep_kernels) {
      keep_kernels(cache, frame.head);
    } else if (frame.kind == Frame::hello) {
      worker.send(Frame::hello);
    } else {
      worker.send(Frame::found_kernels, find_kernels(cache, counters, frame.head));
    }
  }
}

/// Gives a new daemon a few calls for each module.
void measure(cache::Folder& folder, bool is_empty) {
  auto [near, far] = worker_sockets();
  const std::jthread daemon(serve, std::move(far), std::ref(folder));
  Channel parent(std::move(near));
  worker::ParentKernels store(parent);

  std::map<std::string, std::vector<double>> times;
  const auto time = [&](const char* what, const auto& call) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // As if it were compiling.
    const auto start = Clock::now();
    call();
    times[what].push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  };
  for (int module = 0; module < kModules; ++module) {
    Entries entries = kernels_of(module);
    std::vector<std::string> digests, codes;
    for (const auto& entry : entries) digests.push_back(entry.digest);
    time("a bare round trip", [&] {
      parent.send(Frame::hello);
      parent.receive();
    });
    time(is_empty ? "none found" : "found in the index", [&] { codes = store.find(digests); });
    if (codes.back().empty() != is_empty) fail(Fault::internal, "the answer is wrong");
    if (is_empty) {
      time("handed over", [&] { store.keep(std::move(entries)); });
    } else {
      time("found in memory", [&] { store.find(digests); });
    }
  }
  parent.send(Frame::done);
  for (auto& [what, all] : times) {
    std::ranges::sort(all);
    fmt::print("{:20} least {:5.0f} us, median {:5.0f} us\n", what, all[0], all[all.size() / 2]);
  }
}

}  // namespace
}  // namespace hlod::daemon

int main() {
  // As in the daemon and the worker.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
  hlod::cache::Folder folder;
  for (const bool is_empty : {true, false}) hlod::daemon::measure(folder, is_empty);
}
