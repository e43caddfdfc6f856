#include "compiler/plan/memory/offsets.h"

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
           const std::function<int64_t(const Buffer&)>& bytes_of)
      : plan_(plan), space_(space), bytes_of_(bytes_of) {}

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
        if (--life.uses_left == 0) arena_.give(buffer.at, life.bytes);
      });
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
  std::unordered_map<BufferId, Life> lives_;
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

}  // namespace hlod::plan
