#include "compiler/backend/kernel_batch.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "compiler/compiler.h"
#include "runtime/cpu/thread_pool.h"
#include "support/sha256.h"

namespace hlod::compiler {

std::vector<std::string> find_or_compile(std::span<const KernelRequest> requests,
                                         KernelStore* store,
                                         const std::function<void(double share)>& on_progress,
                                         const FinishKernels& finish, bool one_at_a_time) {
  std::vector<std::string> digests, code(requests.size());
  if (store && !requests.empty()) {
    for (const KernelRequest& request : requests) {
      digests.push_back(
          Sha256().field("kernel", request.fingerprint).field("compiler", identity()).hex());
    }
    code = store->find(digests);
  }

  std::vector<size_t> missing;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (code[i].empty()) missing.push_back(i);
  }
  // The largest go first, so that no thread starts a long one as the others finish.
  std::ranges::sort(missing, std::greater{}, [&](size_t i) { return requests[i].size; });
  std::atomic<size_t> taken = 0;
  std::mutex reporting;
  double finished = 0;
  parallel_for(one_at_a_time ? 1 : std::ssize(missing), 1, [&](int64_t, int64_t) {
    for (size_t next = taken++; next < missing.size(); next = taken++) {
      code[missing[next]] = requests[missing[next]].compile();
      if (!on_progress) continue;
      const std::lock_guard lock(reporting);
      on_progress(++finished / static_cast<double>(missing.size()));
    }
  });

  if (finish && !missing.empty()) {
    std::vector<std::string*> fresh;
    fresh.reserve(missing.size());
    for (const size_t i : missing) fresh.push_back(&code[i]);
    finish(fresh);
  }
  if (store && !missing.empty()) {
    std::vector<KernelStore::Entry> made;
    for (const size_t i : missing) made.push_back({std::move(digests[i]), code[i]});
    store->keep(std::move(made));
  }
  return code;
}

}  // namespace hlod::compiler
