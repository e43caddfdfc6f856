#include "compiler/backend/cpu/selection.h"

#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>

#include "compiler/backend/cpu/product_tuning.h"
#include "compiler/backend/cpu/tuning.h"
#include "compiler/backend/kernel_batch.h"
#include "compiler/plan/fusion/complex_parts.h"
#include "compiler/plan/fusion/nest_builder.h"
#include "runtime/cpu/thread_pool.h"
#include "support/numbers.h"

namespace hlod::cpu {
namespace {

/// Roughly what the interpreter spends on one call, beyond what machine code would.
double interpreter_overhead(const plan::Kernel& kernel, const Nest& nest) {
  constexpr double kPerCall = 150, kPerNode = 40;
  // Long rows are filled or copied about as fast either way.
  const auto is_in_order = [](const Address& at) { return std::abs(at.strides.back()) <= 1; };
  const bool only_moves = nest.nodes.size() == 1 && nest.axes() > 0 && nest.extents.back() >= 32 &&
                          std::ranges::all_of(nest.addresses, is_in_order);
  return kPerCall + kPerNode * static_cast<double>(nest.nodes.size()) +
         (only_moves ? 0.5 : 4) * static_cast<double>(kernel.cycles);
}

double cycles_per_run(const plan::Kernel& kernel) {
  return kernel.calls * static_cast<double>(kernel.cycles);
}

double cycles_per_run(const plan::Plan& plan) {
  double total = 0;
  for (const plan::Kernel& kernel : plan.kernels) total += cycles_per_run(kernel);
  return total;
}

/// Adds up how often each kernel is called, if a loop of unknown length takes `guess` trips.
void count_calls(const plan::Block& block, double times, int64_t guess,
                 std::vector<double>& calls) {
  for (const plan::Step& step : block) {
    if (step.kind == plan::Step::Kind::call) calls[step.kernel] += times;
    const int64_t trips = step.kind == plan::Step::Kind::loop ? step.trips.value_or(guess) : 1;
    for (const plan::Block& inner : step.blocks)
      count_calls(inner, times * static_cast<double>(trips), guess, calls);
  }
}

/// Marks the nests that would slow the program too much if they were interpreted. Those that are
/// left may each cost `share` of its time, and a fixed multiple of that in all.
void mark_costly(const plan::Plan& plan, int64_t guess, double share, std::vector<bool>& costly) {
  constexpr double kSharesInAll = 50;
  std::vector<double> calls(plan.kernels.size());
  count_calls(plan.entry, 1, guess, calls);
  double total = 0;
  std::vector<std::pair<double, size_t>> overheads;
  for (size_t i = 0; i < calls.size(); ++i) {
    const plan::Kernel& kernel = plan.kernels[i];
    total += calls[i] * static_cast<double>(kernel.cycles);
    if (kernel.nest)
      overheads.emplace_back(calls[i] * interpreter_overhead(kernel, *kernel.nest), i);
  }
  std::ranges::sort(overheads);
  double spent = 0;
  for (const auto& [overhead, kernel] : overheads) {
    spent += overhead;
    if (overhead >= share * total || spent >= kSharesInAll * share * total) costly[kernel] = true;
  }
}

/// The versions of one kernel, which is either a nest or a product.
struct Contest {
  plan::KernelId kernel;
  Ints buffer_bytes;
  std::vector<Variant> variants;
  std::vector<proto::Kernel> blockings;
};

std::vector<Contest> find_contests(const plan::Plan& plan, Isa isa) {
  // Starting a run takes thousands of cycles, which would hide any gain on a smaller kernel.
  constexpr double kSmallestShare = 0.002, kFewestCycles = 1000;
  const double least = std::max(kSmallestShare * cycles_per_run(plan), kFewestCycles);
  std::vector<Contest> contests;
  std::vector<bool> is_seen(plan.kernels.size());
  for_each_step(plan.entry, [&](const plan::Step& step) {
    if (step.kind != plan::Step::Kind::call || is_seen[step.kernel]) return;
    is_seen[step.kernel] = true;
    const plan::Kernel& kernel = plan.kernels[step.kernel];
    if (cycles_per_run(kernel) < least) return;
    Contest contest{step.kernel, {}, {}, blockings_of(kernel.spec)};
    if (kernel.generated && kernel.nest) contest.variants = variants_of(*kernel.nest, isa);
    for (const plan::Use& use : step.uses) {
      contest.buffer_bytes.push_back(plan.buffers[use.buffer].bytes);
    }
    if (contest.variants.size() + contest.blockings.size() > 1)
      contests.push_back(std::move(contest));
  });
  return contests;
}

}  // namespace

void choose_generated(plan::Plan& plan, const CodeGenerator& generator, double negligible_share) {
  // A solver's loop may end at once or run for long. The choice has to suit both.
  constexpr int64_t kFewTrips = 2, kManyTrips = 100;
  std::vector<bool> costly(plan.kernels.size());
  for (const int64_t guess : {kFewTrips, kManyTrips})
    mark_costly(plan, guess, negligible_share, costly);
  for (size_t i = 0; i < costly.size(); ++i) {
    if (!costly[i]) continue;
    plan::Kernel& kernel = plan.kernels[i];
    if (std::optional<Nest> wider = with_runs_as_elements(*kernel.nest)) kernel.nest = *wider;
    if (!generator.can_generate(*kernel.nest)) {
      std::optional<Nest> real = plan::in_real_parts(*kernel.nest);
      if (!real || !generator.can_generate(*real)) continue;
      kernel.nest = std::move(*real);
    }
    kernel.generated = true;
    kernel.parts = generator.parts(*kernel.nest);
  }
}

void tune_kernels(plan::Plan& plan, CodeGenerator& generator, Isa isa, compiler::KernelStore* store,
                  const compiler::ProgressListener& on_progress) {
  if (isa > host_isa()) return;
  const std::vector<Contest> contests = find_contests(plan, isa);
  int64_t weight_bytes = std::ssize(plan.constants);
  for (const ArrayType& parameter : plan.parameters) weight_bytes += parameter.bytes();

  // A winner is stored as a kernel's code would be. It is a position in the list of versions.
  const std::string machine =
      fmt::format("winner on {}, {} threads, isa {}: ", llvm::sys::getHostCPUName().str(),
                  thread_count(), static_cast<int>(isa));
  std::vector<compiler::KernelRequest> requests;
  for (const Contest& contest : contests) {
    const plan::Kernel& kernel = plan.kernels[contest.kernel];
    const auto hold = [&] {
      const auto& [_, bytes, variants, blockings] = contest;
      return std::to_string(variants.empty()
                                ? find_fastest_blocking(blockings, bytes, weight_bytes, isa)
                                : find_fastest_variant(variants, bytes, isa));
    };
    requests.push_back({machine + (kernel.nest ? plan::fingerprint(*kernel.nest)
                                               : kernel.spec.SerializeAsString()),
                        0, hold});
  }
  const std::vector<std::string> winners =
      compiler::find_or_compile(requests, store, on_progress, {}, /*one_at_a_time=*/true);

  for (size_t i = 0; i < contests.size(); ++i) {
    const auto& [id, _, variants, blockings] = contests[i];
    const size_t winner = parse_number<size_t>(winners[i]).value_or(0);
    plan::Kernel& kernel = plan.kernels[id];
    if (winner < blockings.size()) kernel.spec = blockings[winner];
    if (winner == 0 || winner >= variants.size()) continue;
    kernel.nest = variants[winner].nest;
    generator.use_layout(variants[winner].nest, variants[winner].layout);
    kernel.parts = generator.parts(variants[winner].nest);
  }
}

}  // namespace hlod::cpu
