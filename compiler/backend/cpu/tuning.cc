#include "compiler/backend/cpu/tuning.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <numeric>

#include "compiler/backend/cpu/emit/machine_code.h"
#include "compiler/backend/cpu/unrolling.h"
#include "proto/executable.pb.h"
#include "runtime/abi/float_mode.h"
#include "runtime/cpu/mapped_code.h"
#include "runtime/cpu/memory.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/library.h"

namespace hlod::cpu {
namespace {

/// A nest that touches more than this is bound by memory, whatever its code.
constexpr int64_t kMostBytes = int64_t{64} << 20;
/// Work that falls into this many parts can keep threads busy, and share a pipeline.
constexpr int64_t kEnoughParts = 64;
constexpr int64_t kCyclesPerTrial = 400'000;
constexpr int kTrials = 7;
/// A variant must take at most this share of the usual time, so that noise does not choose.
constexpr double kClearWin = 0.92;

/// A variant that is ready to run.
class Benchmark {
 public:
  Benchmark(const Variant& variant, Isa isa) {
    std::vector<uint64_t> immediates;
    code_.emplace(machine_code(parameterize(variant.nest, variant.layout, immediates), isa,
                               Effort::thorough));
    proto::Kernel spec;
    spec.mutable_generated()->mutable_immediates()->Add(immediates.begin(), immediates.end());
    spec.mutable_generated()->set_units(variant.layout.units(variant.nest));
    kernel_ = make_kernel(spec, code_->start(), isa);
  }

  /// Times about `share` of the work, which may be many times the whole.
  void try_once(void* const* buffers, double share) {
    const auto whole = static_cast<double>(kernel_->units());
    const auto units = static_cast<int64_t>(std::clamp(share * whole, 1.0, whole));
    const int repeats = static_cast<int>(std::clamp(share, 1.0, 1000.0));
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) kernel_->run(buffers, 0, units);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    seconds_ = std::min(seconds_, time.count() * whole / static_cast<double>(units * repeats));
  }

  /// The time of the whole work, estimated from the best trial.
  double seconds() const { return seconds_; }

 private:
  std::optional<MappedCode> code_;
  std::unique_ptr<Kernel> kernel_;
  double seconds_ = INFINITY;
};

}  // namespace

std::vector<Variant> variants_of(const Nest& nest, Isa isa) {
  const VectorLayout usual = choose_layout(nest, isa);
  const int64_t fewest_parts = std::min(usual.parts(nest), kEnoughParts);
  // One unit will do for work that is too little to share.
  const bool is_small = cycles_of(nest, usual) < kCyclesPerTrial / 16;
  std::vector<Variant> variants = {{nest, usual}};
  const auto add = [&](const Nest& form, const VectorLayout& except) {
    for (const VectorLayout& layout : possible_layouts(form, isa)) {
      if (layout != except && (is_small || layout.parts(form) >= fewest_parts)) {
        variants.push_back({form, layout});
      }
    }
  };
  add(nest, usual);
  if (const std::optional<Nest> unrolled = with_reduction_unrolled(nest)) add(*unrolled, {});
  return variants;
}

size_t find_fastest_variant(std::span<const Variant> variants, IntSpan buffer_bytes, Isa isa) {
  const auto& [nest, usual] = variants[0];
  const int64_t cycles = cycles_of(nest, usual);
  const bool has_long_units = cycles / usual.units(nest) > 100 * kCyclesPerTrial;
  if (has_long_units || std::reduce(buffer_bytes.begin(), buffer_bytes.end()) > kMostBytes)
    return 0;
  std::vector<std::optional<Benchmark>> benchmarks(variants.size());
  parallel_for(std::ssize(variants), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) benchmarks[i].emplace(variants[i], isa);
  });

  // Any values are safe, since a nest clamps each index that it reads.
  std::vector<Memory> memory;
  std::vector<void*> buffers;
  for (const int64_t bytes : buffer_bytes) {
    buffers.push_back(std::memset(memory.emplace_back(allocate(bytes)).get(), 0, bytes));
  }
  const FlushDenormals mode;
  for (int trial = 0; trial < kTrials; ++trial) {
    for (std::optional<Benchmark>& benchmark : benchmarks) {
      benchmark->try_once(buffers.data(), kCyclesPerTrial / static_cast<double>(cycles + 1));
    }
  }
  const auto best = std::ranges::min_element(benchmarks, {}, &Benchmark::seconds);
  return (*best)->seconds() > kClearWin * benchmarks[0]->seconds() ? 0 : best - benchmarks.begin();
}

}  // namespace hlod::cpu
