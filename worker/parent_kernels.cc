#include "worker/parent_kernels.h"

#include <algorithm>

#include "proto/worker.pb.h"

namespace hlod::worker {

std::vector<std::string> ParentKernels::find(std::span<const std::string> digests) {
  Kernels kernels;
  kernels.mutable_digests()->Add(digests.begin(), digests.end());
  parent_.send(Frame::find_kernels, kernels.SerializeAsString());
  kernels.ParseFromString(parent_.receive().head);

  std::vector<std::string> codes(digests.size());
  if (kernels.codes_size() == std::ssize(codes)) {
    std::ranges::move(*kernels.mutable_codes(), codes.begin());
  }
  return codes;
}

void ParentKernels::keep(std::vector<Entry> entries) {
  Kernels kernels;
  for (Entry& entry : entries) {
    kernels.add_digests(std::move(entry.digest));
    kernels.add_codes(std::move(entry.code));
  }
  parent_.send(Frame::keep_kernels, kernels.SerializeAsString());
}

}  // namespace hlod::worker
