#include "compiler/backend/cuda/joining.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace hlod::cuda {
namespace {

using plan::Block;
using plan::BufferId;
using plan::Plan;
using plan::Step;
using plan::Use;

// In this file, work is measured as points times cycles_per_vector.

/// One block does this much in about the time that a launch takes.
constexpr double kBlockWork = 100'000;
/// The whole GPU does this much in that time. A larger call gains nothing by joining calls that it
/// does not depend on.
constexpr double kLaunchWork = 100 * kBlockWork;
/// With this many parts the GPU is busy, however much work each is.
constexpr int64_t kBusyParts = 128;
/// A row of more points has left the cache before the next stage comes to it.
constexpr int64_t kLongestPart = 1 << 16;
constexpr size_t kMostNodes = 800;
constexpr int64_t kPointsPerBlock = 1024;

/// What a step asks of the kernel that it joins.
struct Needs {
  int64_t parts = 0;
  int64_t points = 0;  ///< The most points of any call.
  double work = 0;     ///< The most work of any call.
  size_t nodes = 0;

  void add(const Needs& other) {
    *this = {std::gcd(parts, other.parts), std::max(points, other.points),
             std::max(work, other.work), nodes + other.nodes};
  }
  bool can_be_met() const {
    return nodes <= kMostNodes && (work <= kBlockWork * static_cast<double>(parts) ||
                                   (parts >= kBusyParts && points / parts <= kLongestPart));
  }
};

std::optional<Needs> needs_of(const Plan& plan, const Step& step) {
  if (step.kind == Step::Kind::pipeline) return std::nullopt;
  if (step.kind == Step::Kind::call) {
    const plan::Kernel& kernel = plan.kernels[step.kernel];
    if (!kernel.generated) return std::nullopt;
    const Nest& nest = *kernel.nest;
    const double work =
        static_cast<double>(nest.points()) * static_cast<double>(cycles_per_vector(nest));
    return Needs{nest.parallel_points(), nest.points(), work, nest.nodes.size()};
  }
  Needs all{.parts = 1, .nodes = 1};
  for (const Block& block : step.blocks) {
    for (const Step& inner : block) {
      const std::optional<Needs> needs = needs_of(plan, inner);
      if (needs) all.add(*needs);
      if (!needs || !all.can_be_met()) return std::nullopt;
    }
  }
  return all;
}

/// How some steps touch each buffer, taken together.
class Touches {
 public:
  void add(std::span<const Use> uses) {
    for (const Use& use : uses) {
      Use& all = uses_.try_emplace(use.buffer, use).first->second;
      all = {use.buffer, all.writes || use.writes, std::gcd(all.parts, use.parts)};
    }
  }

  /// The number of parts into which both these steps and a later one that depends on them can be
  /// cut. It is 0 if the later step does not depend on them.
  int64_t common_parts(const Step& later) const {
    int64_t parts = 0;
    for (const Use& use : later.uses) {
      const auto earlier = uses_.find(use.buffer);
      if (earlier == uses_.end() || !(use.writes || earlier->second.writes)) continue;
      parts = std::gcd(parts, std::gcd(earlier->second.parts, use.parts));
    }
    return parts;
  }

  std::vector<Use> list() const {
    std::vector<Use> all;
    for (const auto& [buffer, use] : uses_) all.push_back(use);
    return all;
  }

 private:
  std::map<BufferId, Use> uses_;
};

class Joiner {
 public:
  explicit Joiner(Plan& plan) : plan_(plan), users_(plan.buffers.size()) {
    plan::for_each_step(plan.entry, [&](const Step& step) {
      for (const Use& use : step.uses) ++users_[use.buffer];
    });
  }

  void join(Block& block) {
    Block joined;
    Run run;
    for (Step& step : block) {
      const std::optional<Needs> needs = needs_of(plan_, step);
      if (needs && try_add(run, step, *needs)) continue;
      flush(std::exchange(run, {}), joined);
      if (needs && try_add(run, step, *needs)) continue;
      if (step.kind != Step::Kind::pipeline) {
        for (Block& inner : step.blocks) join(inner);
      }
      joined.push_back(std::move(step));
    }
    flush(std::move(run), joined);
    block = std::move(joined);
  }

 private:
  struct Run {
    Block stages;
    Needs needs;
    Touches touches;
  };

  static bool try_add(Run& run, Step& step, Needs needs) {
    const int64_t common = run.touches.common_parts(step);
    if (common == 0 && !run.stages.empty() && needs.work > kLaunchWork) return false;
    needs.add(run.needs);
    needs.add({.parts = common});
    if (!needs.can_be_met()) return false;
    run.needs = needs;
    run.touches.add(step.uses);
    run.stages.push_back(std::move(step));
    return true;
  }

  void flush(Run run, Block& block) {
    if (run.stages.empty()) return;
    if (run.stages.size() == 1 && run.stages[0].kind == Step::Kind::call) {
      return block.push_back(std::move(run.stages[0]));
    }
    const int64_t parts = run.needs.parts;
    const int64_t blocks = blocks_for(parts, std::max<int64_t>(run.needs.points / parts, 1), parts);
    const std::vector<BufferId> local = local_buffers(run.stages, blocks);
    block.push_back(make_kernel(plan_, std::move(run.stages), blocks, local));
  }

  /// Chooses the buffers that go in shared memory: the smallest first, while there is room.
  std::vector<BufferId> local_buffers(const Block& stages, int64_t blocks) const {
    std::map<BufferId, int> own_uses;
    plan::for_each_step(stages, [&](const Step& step) {
      for (const Use& use : step.uses) own_uses[use.buffer] += use.parts % blocks == 0;
    });
    std::vector<BufferId> local;
    for (const auto& [id, count] : own_uses) {
      if (count == users_[id] && plan_.buffers[id].space == proto::Place::SCRATCH)
        local.push_back(id);
    }
    std::ranges::stable_sort(local, {}, [&](BufferId id) { return plan_.buffers[id].bytes; });
    int64_t total = 0;
    const auto overflows = [&](BufferId id) {
      return (total += plan_.buffers[id].bytes / blocks + 16) > kMostSharedBytes;
    };
    local.erase(std::ranges::find_if(local, overflows), local.end());
    return local;
  }

  Plan& plan_;
  std::vector<int> users_;
};

}  // namespace

void join_kernels(Plan& plan) { Joiner(plan).join(plan.entry); }

int64_t blocks_for(int64_t parts, int64_t points_per_part, int64_t most_each) {
  // While the GPU would be short of blocks, a block takes only enough points for a few warps.
  const int64_t points = std::clamp<int64_t>(parts * points_per_part / kEnoughBlocks,
                                             kPointsPerBlock / 8, kPointsPerBlock);
  int64_t each = std::clamp<int64_t>(points / points_per_part, 1, std::min(parts, most_each));
  while (parts % each != 0) --each;
  return parts / each;
}

Step make_kernel(Plan& plan, Block stages, int64_t blocks, std::span<const BufferId> local) {
  Step kernel{.kind = Step::Kind::pipeline, .parts = blocks};
  for (const BufferId id : local) {
    plan::Buffer& buffer = plan.buffers[id];
    buffer.space = proto::Place::LOCAL;
    buffer.at = kernel.local_bytes;
    buffer.part_bytes = buffer.bytes / blocks;
    kernel.local_bytes += (buffer.part_bytes + 15) / 16 * 16;
  }
  // No two buffers of one kernel may share memory, since its blocks do not keep in step.
  Touches touches;
  plan::for_each_step(stages, [&](const Step& step) { touches.add(step.uses); });
  kernel.uses = touches.list();
  kernel.blocks.push_back(std::move(stages));
  return kernel;
}

}  // namespace hlod::cuda
