#include "compiler/backend/cpu/product_tuning.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>

#include "runtime/cpu/memory.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/gemm/routines.h"
#include "runtime/kernels/library.h"

namespace hlod::cpu {
namespace {

/// A larger product would take seconds to time, and is near the peak with any blocking.
constexpr int64_t kMostOperandBytes = int64_t{256} << 20, kMostCycles = 50'000'000;
/// Weights that take this much leave nothing of one in cache when its turn comes again.
constexpr int64_t kColdBytes = int64_t{64} << 20;
constexpr int kRounds = 9;
/// A blocking must take at most this share of the usual time, in most rounds.
constexpr double kClearlyFaster = 0.98;

int64_t terms_of(const proto::Kernel& spec) {
  if (spec.has_matmul()) return spec.matmul().k();
  int64_t terms = spec.convolution().features() / spec.convolution().groups();
  for (const auto& dim : spec.convolution().spatial()) terms *= dim.kernel();
  return terms;
}

Memory zeros(int64_t bytes) {
  Memory memory = allocate(bytes);
  std::memset(memory.get(), 0, bytes);
  return memory;
}

}  // namespace

std::vector<proto::Kernel> blockings_of(const proto::Kernel& spec) {
  const proto::Convolution& convolution = spec.convolution();
  const bool has_blocks = spec.has_matmul() ? std::min(spec.matmul().m(), spec.matmul().n()) > 1
                                            : convolution.output_features() > convolution.groups();
  if (!has_blocks) return {};
  const proto::Factors& usual = spec.has_matmul() ? spec.matmul().factors() : convolution.factors();
  std::vector<proto::Kernel> blockings = {spec};
  for (const int64_t depth : {256, 512, 1024}) {
    for (const int64_t bytes : {128 << 10, 256 << 10, 512 << 10}) {
      if (bytes > gemm::kMostBlockBytes && usual.panel_columns() == 0) break;
      proto::Kernel& kernel = blockings.emplace_back(spec);
      proto::Factors& factors =
          *(spec.has_matmul() ? kernel.mutable_matmul()->mutable_factors()
                              : kernel.mutable_convolution()->mutable_factors());
      factors.set_slice_depth(depth);
      factors.set_block_bytes(bytes);
    }
    if (depth >= terms_of(spec)) break;
  }
  return blockings;
}

size_t find_fastest_blocking(std::span<const proto::Kernel> blockings, IntSpan buffer_bytes,
                             int64_t weight_bytes, Isa isa) {
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const proto::Kernel& spec : blockings) kernels.push_back(make_kernel(spec, nullptr, isa));
  if (std::reduce(buffer_bytes.begin(), buffer_bytes.end()) > kMostOperandBytes ||
      kernels[0]->cycles() > kMostCycles) {
    return 0;
  }
  const int64_t apart = (buffer_bytes[1] + 4095) / 4096 * 4096;
  const int64_t copies = std::max<int64_t>(std::min(weight_bytes, kColdBytes) / apart, 1);
  const Memory left = zeros(buffer_bytes[0]), weights = zeros(copies * apart),
               result = zeros(buffer_bytes[2]);
  int64_t turn = 0;
  const auto seconds = [&](const Kernel& kernel) {
    void* const buffers[] = {left.get(), weights.get() + turn++ % copies * apart, result.get()};
    const auto start = std::chrono::steady_clock::now();
    parallel_for(kernel.units(), 1,
                 [&](int64_t begin, int64_t end) { kernel.run(buffers, begin, end); });
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  // A machine's speed drifts, so each time is compared with the usual one of the same round.
  std::vector<std::vector<double>> shares(kernels.size());
  seconds(*kernels[0]);
  for (int round = 0; round < kRounds; ++round) {
    const double usual = seconds(*kernels[0]);
    for (size_t i = 1; i < kernels.size(); ++i) shares[i].push_back(seconds(*kernels[i]) / usual);
  }
  size_t best = 0;
  double to_beat = kClearlyFaster;
  for (size_t i = 1; i < kernels.size(); ++i) {
    std::ranges::sort(shares[i]);
    if (const double share = shares[i][2 * kRounds / 3]; share < to_beat) {
      to_beat = share;
      best = i;
    }
  }
  return best;
}

}  // namespace hlod::cpu
