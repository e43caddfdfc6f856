// A softmax is a maximum, a sum and a division, each over all rows. Run one after another they
// stream the array through memory three times. Run together on a few rows at a time, they keep it
// in cache, and the values between them never need a whole array. The same holds for a batch of
// attention heads, and for a product with the bias and activation that follow it. So this joins
// calls of any kind whose work splits the same way.

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/plan/memory/offsets.h"
#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

/// A pipeline with fewer parts would leave threads idle.
constexpr int64_t kFewestParts = 8;
/// Smaller arrays stay in cache without a pipeline.
constexpr int64_t kSmallestWorthwhile = int64_t{64} << 10;
/// A round takes enough parts to cover this much of one array, so that it fits the L1 cache.
constexpr int64_t kRoundBytes = int64_t{8} << 10;
/// A product does so much with each byte that it can read its part from the L3 cache.
constexpr int64_t kLargestProductPart = 8 * kLargestPipelinePart;
constexpr size_t kMostStages = 32;
/// How many unrelated steps may move ahead of a pipeline, so that it can go on after them.
constexpr int kMostOvertakes = 4;

/// Calls that could run as a pipeline.
class Candidate {
 public:
  explicit Candidate(const Plan& plan) : plan_(&plan) {}

  bool empty() const { return stages_.empty(); }

  bool try_add(Step& step) {
    if (step.kind != Step::Kind::call || stages_.size() == kMostStages) return false;
    const Kernel& kernel = plan_->kernels[step.kernel];
    int64_t parts = std::gcd(parts_, kernel.parts);
    int64_t largest = largest_;
    for (const Use& use : step.uses) {
      if (const Use* earlier = conflict(use)) {
        parts = std::gcd(parts, std::gcd(earlier->parts, use.parts));
      }
      if (use.parts > 1) largest = std::max(largest, plan_->buffers[use.buffer].bytes);
    }
    const int64_t rounds = std::min(most_rounds_, kernel.most_rounds);
    const bool has_product =
        has_product_ || kernel.spec.has_matmul() || kernel.spec.has_convolution();
    const int64_t limit = has_product ? kLargestProductPart : kLargestPipelinePart;
    if (parts < kFewestParts || largest < kSmallestWorthwhile ||
        largest / std::min(parts, rounds) > limit || !(empty() || depends_on_it(step))) {
      return false;
    }
    most_rounds_ = rounds;
    has_product_ = has_product;
    parts_ = parts;
    largest_ = largest;
    for (const Use& use : step.uses) {
      Use& all = uses_.try_emplace(use.buffer, use).first->second;
      all = {use.buffer, all.writes || use.writes, std::gcd(all.parts, use.parts)};
    }
    stages_.push_back(std::move(step));
    return true;
  }

  bool let_overtake(const Step& step) {
    // The copy of a donated argument costs nothing only if it is the last step to read that.
    if (plan_->is_copy(step) && uses_.contains(step.uses[0].buffer)) return false;
    return !empty() && !depends_on_it(step) && ++overtakes_ <= kMostOvertakes;
  }

  /// Appends the calls to `block`, and starts afresh.
  void flush_into(Block& block) {
    if (stages_.size() == 1) block.push_back(std::move(stages_[0]));
    if (stages_.size() > 1) {
      Step& pipeline = block.emplace_back(Step{Step::Kind::pipeline});
      for (const auto& [buffer, use] : uses_) pipeline.uses.push_back(use);
      pipeline.blocks.push_back(std::move(stages_));
      pipeline.parts = parts_;
      // Threads share a power of two most evenly.
      const auto rounds = static_cast<int64_t>(std::bit_floor<uint64_t>(most_rounds_));
      pipeline.parts_at_once =
          std::max(std::clamp<int64_t>(kRoundBytes * parts_ / largest_, 1, parts_ / kFewestParts),
                   (parts_ - 1) / rounds + 1);
    }
    *this = Candidate(*plan_);
  }

 private:
  const Use* conflict(const Use& use) const {
    const auto earlier = uses_.find(use.buffer);
    return earlier != uses_.end() && (use.writes || earlier->second.writes) ? &earlier->second
                                                                            : nullptr;
  }
  bool depends_on_it(const Step& step) const {
    return std::ranges::any_of(step.uses, [&](const Use& use) { return conflict(use); });
  }

  const Plan* plan_;
  Block stages_;
  std::map<BufferId, Use> uses_;
  int64_t parts_ = 0, largest_ = 0, most_rounds_ = INT64_MAX;
  bool has_product_ = false;
  int overtakes_ = 0;
};

void join_calls(const Plan& plan, Block& block) {
  Block joined;
  Candidate candidate(plan);
  bool last_overtook = false;
  for (Step& step : block) {
    for (Block& inner : step.blocks) join_calls(plan, inner);
    const bool follows_overtaker = std::exchange(last_overtook, false);
    if (candidate.try_add(step)) continue;
    if (candidate.let_overtake(step)) {
      last_overtook = true;
    } else {
      // The step that has just moved ahead may suit the start of the next pipeline better.
      Candidate next(plan);
      if (follows_overtaker && next.try_add(joined.back())) joined.pop_back();
      candidate.flush_into(joined);
      candidate = std::move(next);
      if (candidate.try_add(step)) continue;
      candidate.flush_into(joined);
      if (candidate.try_add(step)) continue;
    }
    joined.push_back(std::move(step));
  }
  candidate.flush_into(joined);
  block = std::move(joined);
}

/// `users` counts the steps that use each buffer, a pipeline as one.
void make_locals(Plan& plan, Step& pipeline, const std::vector<int>& users) {
  for (const Use& use : pipeline.uses) {
    Buffer& buffer = plan.buffers[use.buffer];
    if (users[use.buffer] > 1 || buffer.space != proto::Place::SCRATCH ||
        use.parts % pipeline.parts != 0) {
      continue;
    }
    buffer.space = proto::Place::LOCAL;
    buffer.part_bytes = buffer.bytes / pipeline.parts;
  }
  pipeline.local_bytes = assign_offsets(
      plan, pipeline.blocks[0], proto::Place::LOCAL,
      [&](const Buffer& local) { return local.part_bytes * pipeline.parts_at_once; });
}

void count_users(const Block& block, std::vector<int>& users) {
  for (const Step& step : block) {
    for (const Use& use : step.uses) ++users[use.buffer];
    if (step.kind == Step::Kind::pipeline) continue;
    for (const Block& inner : step.blocks) count_users(inner, users);
  }
}

}  // namespace

void form_pipelines(Plan& plan) {
  join_calls(plan, plan.entry);
  std::vector<int> users(plan.buffers.size());
  count_users(plan.entry, users);
  for_each_step(plan.entry, [&](Step& step) {
    if (step.kind == Step::Kind::pipeline) make_locals(plan, step, users);
  });
}

}  // namespace hlod::plan
