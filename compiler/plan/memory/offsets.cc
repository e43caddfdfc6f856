#include "compiler/plan/memory/offsets.h"

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "compiler/plan/planning.h"
#include "support/error.h"

namespace hlod::plan {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kLargestArena = int64_t{1} << 60;

/// A best-fit allocator of offsets, which merges neighbouring gaps.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [room, start] = *fit;
      remove_gap(gaps_.find(start));
      if (room > bytes) add_gap(start + bytes, room - bytes);
      return start;
    }
    int64_t start = size_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      start = gaps_.rbegin()->first;
      remove_gap(std::prev(gaps_.end()));
    }
    if (bytes > kLargestArena - start) refuse("the program needs more than 2^60 bytes of memory");
    size_ = start + bytes;
    return start;
  }

  void give(int64_t start, int64_t bytes) {
    if (const auto after = gaps_.find(start + bytes); after != gaps_.end()) {
      bytes += after->second;
      remove_gap(after);
    }
    if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
      if (--before; before->first + before->second == start) {
        start = before->first;
        bytes += before->second;
        remove_gap(before);
      }
    }
    add_gap(start, bytes);
  }

 private:
  void add_gap(int64_t start, int64_t bytes) {
    gaps_.emplace(start, bytes);
    by_size_.emplace(bytes, start);
  }
  void remove_gap(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    gaps_.erase(gap);
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

/// Allocates and frees buffers in the order of the steps. A step holds its buffers from before its
/// inner steps until after them.
class Assigner {
 public:
  Assigner(Plan& plan, proto::Place::Space space,
           const std::function<int64_t(const Buffer&)>& bytes_of, int64_t slack = 0)
      : plan_(plan), space_(space), bytes_of_(bytes_of), slack_(slack) {}

  int64_t run(const Block& block) {
    for_each_step(block, [&](const Step& step) {
      for (const Use& use : step.uses) {
        if (plan_.buffers[use.buffer].space == space_) ++lives_[use.buffer].uses_left;
      }
    });
    walk(block);
    return arena_.size();
  }

 private:
  struct Life {
    int64_t uses_left = 0;
    int64_t bytes = 0;  ///< It is 0 until the buffer has its offset.
  };

  void walk(const Block& block) {
    for (const Step& step : block) {
      for_each_life(step, [&](Buffer& buffer, Life& life) {
        if (life.bytes > 0) return;
        life.bytes =
            (std::max<int64_t>(bytes_of_(buffer), 1) - 1) / kAlignment * kAlignment + kAlignment;
        buffer.at = arena_.take(life.bytes);
      });
      for (const Block& inner : step.blocks) walk(inner);
      for_each_life(step, [&](const Buffer& buffer, Life& life) {
        if (--life.uses_left == 0) release(buffer.at, life.bytes);
      });
    }
  }

  /// The memory that was used last rests, as far as the slack allows.
  void release(int64_t start, int64_t bytes) {
    if (bytes > slack_) return arena_.give(start, bytes);
    resting_.emplace_back(start, bytes);
    for (resting_bytes_ += bytes; resting_bytes_ > slack_; resting_.pop_front()) {
      arena_.give(resting_.front().first, resting_.front().second);
      resting_bytes_ -= resting_.front().second;
    }
  }

  template <class Visit>
  void for_each_life(const Step& step, const Visit& visit) {
    for (const Use& use : step.uses) {
      Buffer& buffer = plan_.buffers[use.buffer];
      if (buffer.space == space_) visit(buffer, lives_[use.buffer]);
    }
  }

  Plan& plan_;
  proto::Place::Space space_;
  const std::function<int64_t(const Buffer&)>& bytes_of_;
  const int64_t slack_;
  std::unordered_map<BufferId, Life> lives_;
  std::deque<std::pair<int64_t, int64_t>> resting_;
  int64_t resting_bytes_ = 0;
  Arena arena_;
};

}  // namespace

int64_t assign_offsets(Plan& plan, const Block& block, proto::Place::Space space,
                       const std::function<int64_t(const Buffer&)>& bytes_of) {
  return Assigner(plan, space, bytes_of).run(block);
}

void assign_memory(Plan& plan) {
  plan.has_offsets = true;
  plan.scratch_bytes = assign_offsets(plan, plan.entry, proto::Place::SCRATCH,
                                      [](const Buffer& buffer) { return buffer.bytes; });
}

void loosen_memory(Plan& plan) {
  constexpr int64_t kLeastSlack = 256 << 10;
  const int64_t tight = plan.scratch_bytes, slack = std::max(tight / 8, kLeastSlack);
  const std::function<int64_t(const Buffer&)> bytes_of = &Buffer::bytes;
  plan.scratch_bytes = Assigner(plan, proto::Place::SCRATCH, bytes_of, slack).run(plan.entry);
  // Resting buffers can split the gap that a large one would have taken.
  if (plan.scratch_bytes > tight + 2 * slack) assign_memory(plan);
}

}  // namespace hlod::plan
