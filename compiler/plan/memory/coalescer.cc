#include "compiler/plan/memory/coalescer.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

namespace hlod::plan {

class Coalescer::BlockCoalescer {
 public:
  BlockCoalescer(Coalescer& owner, Block& block, BufferId first_owned, std::span<const Exit> exits)
      : owner_(owner),
        block_(block),
        first_owned_(first_owned),
        exits_(exits.begin(), exits.end()) {
    for (int time = 0; time < std::ssize(block); ++time) {
      for (const Use& use : block[time].uses) {
        Life& life = lives_[owner_.resolve(use.buffer)];
        life.first = std::min(life.first, time);
        life.last = time;
      }
    }
    for (const Exit& exit : exits) {
      lives_[owner_.resolve(exit.from)].last = kEnd;
      destinations_.insert(exit.to);
    }
  }

  void run() {
    for (int time = 0; time < std::ssize(block_); ++time) reuse_dying_source(time);
    protect_exit_sources();
    for (const Exit& exit : exits_) leave(owner_.resolve(exit.from), exit.to);
    std::erase_if(block_, [&](const Step& step) {
      return owner_.plan_.is_copy(step) &&
             owner_.resolve(step.uses[0].buffer) == owner_.resolve(step.uses[1].buffer);
    });
  }

 private:
  static constexpr int kEnd = std::numeric_limits<int>::max();

  struct Life {
    int first = kEnd, last = -1;
  };

  bool is_owned(BufferId buffer) const {
    return buffer >= first_owned_ && owner_.plan_.buffers[buffer].space == proto::Place::SCRATCH;
  }

  /// Drops a copy whose source is never read again, by merging its two buffers.
  void reuse_dying_source(int time) {
    if (!owner_.plan_.is_copy(block_[time])) return;
    const BufferId from = owner_.resolve(block_[time].uses[0].buffer);
    const BufferId to = owner_.resolve(block_[time].uses[1].buffer);
    if (lives_[from].last != time || !(is_owned(from) || destinations_.contains(from))) return;
    lives_[from].last = lives_[to].last;
    owner_.merge(to, from);
  }

  /// Where a loop swaps parts of its state, one exit would overwrite what another has to read.
  void protect_exit_sources() {
    for (Exit& exit : exits_) {
      const BufferId from = owner_.resolve(exit.from);
      if (from == exit.to || !destinations_.contains(from)) continue;
      exit.from = static_cast<BufferId>(owner_.plan_.buffers.size());
      owner_.plan_.buffers.push_back({owner_.plan_.buffers[from].bytes});
      lives_[exit.from] = {static_cast<int>(block_.size()), kEnd};
      block_.push_back(owner_.calls_.copy(from, exit.from));
    }
  }

  /// Has the value computed straight into its destination, if what was there is dead by then.
  /// Otherwise it is copied.
  void leave(BufferId from, BufferId to) {
    if (from == to) return;
    const int born = lives_[from].first;
    const int vacated = lives_[to].last;
    if (is_owned(from) &&
        (vacated < born || (vacated == born && replaces(block_[born], from, to)))) {
      owner_.merge(from, to);
    } else {
      block_.push_back(owner_.calls_.copy(from, to));
    }
  }

  bool replaces(const Step& step, BufferId result, BufferId operand) {
    return std::ranges::all_of(step.uses, [&](const Use& use) {
      const BufferId buffer = owner_.resolve(use.buffer);
      return (buffer != result && buffer != operand) ||
             (use.pointwise && use.writes == (buffer == result));
    });
  }

  Coalescer& owner_;
  Block& block_;
  BufferId first_owned_;
  std::vector<Exit> exits_;
  std::unordered_map<BufferId, Life> lives_;
  std::unordered_set<BufferId> destinations_;
};

void Coalescer::finish_block(Block& block, BufferId first_owned, std::span<const Exit> exits) {
  BlockCoalescer(*this, block, first_owned, exits).run();
}

BufferId Coalescer::resolve(BufferId buffer) {
  while (std::ssize(merged_into_) <= buffer) merged_into_.push_back(std::ssize(merged_into_));
  while (merged_into_[buffer] != buffer) {
    buffer = merged_into_[buffer] = merged_into_[merged_into_[buffer]];
  }
  return buffer;
}

void Coalescer::merge(BufferId buffer, BufferId into) {
  const BufferId root = resolve(into);
  merged_into_[resolve(buffer)] = root;
}

}  // namespace hlod::plan
