#include "daemon/jobs/kernels.h"

#include "proto/worker.pb.h"

namespace hlod::daemon {

std::string find_kernels(cache::Cache& cache, Counters& counters, const std::string& wanted) {
  worker::Kernels question;
  question.ParseFromString(wanted);
  const auto& digests = question.digests();
  worker::Kernels answer;
  for (const cache::SharedKernel& kernel : cache.find_kernels({digests.begin(), digests.end()})) {
    ++(kernel ? counters.kernel_hits : counters.kernel_misses);
    answer.add_codes(kernel ? kernel->code : std::string());
  }
  return answer.SerializeAsString();
}

void keep_kernels(cache::Cache& cache, const std::string& compiled) {
  worker::Kernels sent;
  if (!sent.ParseFromString(compiled) || sent.digests_size() != sent.codes_size()) return;
  std::vector<cache::Kernel> kernels;
  for (int i = 0; i < sent.digests_size(); ++i) {
    kernels.push_back({std::move(*sent.mutable_digests(i)), std::move(*sent.mutable_codes(i))});
  }
  cache.put_kernels(std::move(kernels));
}

}  // namespace hlod::daemon
