// A float that takes millions of terms one by one stops growing long before the last. So a nest
// with a long sum becomes one that sums blocks of its terms, which threads can also share, and one
// that sums the blocks. Reductions, windows and complex products are all such nests.

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "compiler/plan/calls.h"
#include "compiler/plan/fusion/nest_builder.h"
#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

/// The most terms that one accumulator may take, and the most sums of blocks.
constexpr int64_t kLongestChain = 4096, kLongestChainOfBlocks = 1024;
/// How many terms a block has, in a sum along rows, which vector lanes share, and in a sum along
/// columns.
constexpr int64_t kRowBlock = 4096, kColumnBlock = 512;
constexpr int64_t kFewestLanes = 4;
/// Threads share a sum along columns by its vectors of results. With fewer than this many results,
/// one of this many terms in all is cut into short blocks, so that many threads can share those.
constexpr int64_t kEnoughColumns = 256, kSharedTerms = 1 << 16, kSharedBlock = 64;
/// Blocks are made longer if their sums would otherwise take more than this many elements, and more
/// than this many times the size of the result.
constexpr int64_t kMostBlockSums = 1 << 20, kMostBlocksPerResult = 16;

using Buffers = std::vector<BufferId>;

bool is_inexact_sum(const Node& node) {
  return node.op == ScalarOp::add && (is_float(node.type) || is_complex(node.type));
}

/// Whether the terms may be regrouped, and one of the accumulators loses accuracy if they are not.
bool has_inexact_sum(const Nest& nest) {
  const std::vector<AxisSet> varies = variation(nest);
  bool found = false;
  for (const Accumulator& accumulator : nest.accumulators) {
    const Node& next = nest.nodes[accumulator.next];
    if (!is_inexact_sum(next) && !identity_of(next.op, next.type)) return false;
    const bool on_left = next.inputs[0] == accumulator.node;
    if (next.inputs[!on_left] != accumulator.node || (varies[next.inputs[on_left]] & kCarried)) {
      return false;
    }
    found |= is_inexact_sum(next);
  }
  return found;
}

/// Whether the nest's terms lie side by side in memory, so that vectors will run along them.
bool sums_rows(const Nest& nest) {
  constexpr int64_t kShortestRow = 16;
  if (nest.extents.back() < kShortestRow || as_folds(nest).empty()) return false;
  if (nest.parallel_axes == 0) return true;
  // An array that varies along only one of the two axes, as each row's maximum does in a softmax,
  // is as easy to read either way.
  const auto arrays_along = [&](int axis, int across) {
    return std::ranges::count_if(nest.addresses, [&](const Address& address) {
      return address.buffer != kNoBuffer && std::abs(address.strides[axis]) == 1 &&
             address.strides[across] != 0;
    });
  };
  const int terms = nest.axes() - 1, results = nest.parallel_axes - 1;
  return arrays_along(terms, results) > arrays_along(results, terms);
}

/// How many of the first parallel axes lie outside the reduced axis `cut` in memory, as a batch
/// does. They must stay outermost, or no pipeline could take the batch a part at a time.
int batch_axes(const Nest& nest, int cut) {
  const auto lies_outside = [&](int axis) {
    return std::ranges::any_of(nest.addresses, [&](const Address& address) {
      return address.buffer != kNoBuffer && address.strides[cut] != 0 &&
             std::abs(address.strides[axis]) > std::abs(address.strides[cut]);
    });
  };
  int count = 0;
  while (count < nest.parallel_axes - 1 && lies_outside(count)) ++count;
  return count;
}

/// A block takes `length` steps along one reduced axis, and the whole of those after it.
struct Cut {
  int axis;
  int64_t length;
};

Cut choose_cut(const Nest& nest, int64_t terms_per_block) {
  int axis = nest.axes() - 1;
  int64_t room = terms_per_block;
  for (; axis > nest.parallel_axes && nest.extents[axis] * 2 <= room; --axis) {
    room /= nest.extents[axis];
  }
  // A length that divides the axis saves the kernel for a last, shorter block.
  const int64_t extent = nest.extents[axis], wanted = std::min(room, extent);
  for (int64_t length = wanted; length > std::max(wanted / 2, wanted - kRowBlock); --length) {
    if (extent % length == 0) return {axis, length};
  }
  return {axis, wanted};
}

/// An axis of a new nest. Each step along it is `scale` steps along an axis of the old one.
struct NewAxis {
  int old;
  int64_t extent;
  int64_t scale = 1;
  int64_t sums_stride = 0;  ///< Its stride in the array of the blocks' sums.
};

/// The old nest on new axes, of which the first `parallel` are parallel.
class Piece : public NestBuilder {
 public:
  Piece(const Nest& old, std::span<const NewAxis> axes, size_t parallel) {
    Nest& now = nest() = old;
    now.extents.clear();
    now.parallel_axes = 0;
    for (Address& address : now.addresses) address.strides.clear();
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].extent == 1) continue;
      now.extents.push_back(axes[i].extent);
      now.parallel_axes += i < parallel;
      sums_.strides.push_back(axes[i].sums_stride);
      for (size_t a = 0; a < old.addresses.size(); ++a) {
        now.addresses[a].strides.push_back(old.addresses[a].strides[axes[i].old] * axes[i].scale);
      }
    }
  }

  /// Where the sum of the block at hand is, in this buffer.
  Address sum_in(int buffer, int64_t offset = 0) const { return {buffer, offset, sums_.strides}; }

  /// The identity element of the accumulator's op.
  NodeId identity(const Accumulator& accumulator) {
    const Node next = (*this)[accumulator.next];
    if (is_harmless_start(next.op, (*this)[accumulator.initial])) return accumulator.initial;
    const ElementType real = component_type(next.type);
    const NodeId neutral = bits(real, identity_of(next.op, real).value_or(0));
    return is_complex(next.type) ? apply(ScalarOp::complex, neutral, neutral) : neutral;
  }

 private:
  Address sums_;
};

class SumSplitter {
 public:
  explicit SumSplitter(Plan& plan) : plan_(plan), calls_(plan) {}

  void run() {
    for (Kernel& kernel : plan_.kernels) {
      if (kernel.nest &&
          (is_long_sum(*kernel.nest, kLongestChain) || is_narrow_sum(*kernel.nest))) {
        long_sums_.emplace(&kernel - plan_.kernels.data(), std::move(*kernel.nest));
        kernel = {};
      }
    }
    if (!long_sums_.empty()) rewrite(plan_.entry, 1);
  }

 private:
  static bool is_long_sum(const Nest& nest, int64_t longest_chain) {
    const int64_t terms = nest.points() / nest.parallel_points();
    return terms > longest_chain && has_inexact_sum(nest) &&
           (terms > longest_chain * kFewestLanes || !sums_rows(nest));
  }

  static bool is_narrow_sum(const Nest& nest) {
    return nest.parallel_points() < kEnoughColumns && nest.points() >= kSharedTerms &&
           nest.points() / nest.parallel_points() <= kLongestChainOfBlocks * kSharedBlock / 4 &&
           has_inexact_sum(nest) && !sums_rows(nest);
  }

  void rewrite(Block& block, double times) {
    Block rewritten;
    for (Step& step : block) {
      for (Block& inner : step.blocks) rewrite(inner, times * step.likely_trips());
      const auto sum = long_sums_.find(step.kernel);
      if (step.kind != Step::Kind::call || sum == long_sums_.end()) {
        rewritten.push_back(std::move(step));
        continue;
      }
      Buffers buffers;
      for (const Use& use : step.uses) buffers.push_back(use.buffer);
      const size_t first = rewritten.size();
      Nest rest = sum->second;
      do {
        rest = sum_blocks(rest, buffers, times, rewritten);
      } while (is_long_sum(rest, kLongestChainOfBlocks));
      rewritten.push_back(calls_.nest_on_some(std::move(rest), buffers, times));
      for (Step& piece : std::span(rewritten).subspan(first)) piece.source = step.source;
    }
    block = std::move(rewritten);
  }

  /// Appends the steps that sum the blocks into new buffers, and returns the nest that adds up
  /// those sums.
  Nest sum_blocks(const Nest& nest, Buffers& buffers, double times, Block& out) {
    const bool by_rows = sums_rows(nest);
    const int64_t results = nest.parallel_points(), terms = nest.points() / results;
    const int64_t most_blocks = std::max(kMostBlockSums / results, kMostBlocksPerResult);
    const auto [cut, length] = choose_cut(nest, std::max(by_rows               ? kRowBlock
                                                         : is_narrow_sum(nest) ? kSharedBlock
                                                                               : kColumnBlock,
                                                         terms / most_blocks));
    const auto [whole, rest] = std::div(nest.extents[cut], length);

    // The sums lie as their terms do: [result, block] for rows, and [batch, block, column] for
    // columns.
    std::vector<NewAxis> axes;
    for (int axis = 0; axis < cut; ++axis) axes.push_back({axis, nest.extents[axis]});
    axes.push_back({cut, whole + (rest > 0), length});
    if (!by_rows) {
      std::rotate(axes.begin() + batch_axes(nest, cut), axes.begin() + nest.parallel_axes,
                  axes.end());
    }
    int64_t sums = 1;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      axis->sums_stride = std::exchange(sums, sums * axis->extent);
    }
    const int first_sums = static_cast<int>(buffers.size());
    for (const Accumulator& accumulator : nest.accumulators) {
      buffers.push_back(static_cast<BufferId>(plan_.buffers.size()));
      plan_.buffers.push_back({sums * byte_size(nest.nodes[accumulator.node].type)});
    }

    const size_t parallel = axes.size();
    const size_t block_axis = std::ranges::find(axes, cut, &NewAxis::old) - axes.begin();
    for (int axis = cut; axis < nest.axes(); ++axis) axes.push_back({axis, nest.extents[axis]});
    const auto sum_run = [&](int64_t first_block, int64_t blocks, int64_t steps) {
      axes[block_axis].extent = blocks;
      axes[parallel].extent = steps;
      Piece piece(nest, axes, parallel);
      for (size_t a = 0; a < nest.addresses.size(); ++a) {
        piece.nest().addresses[a].offset +=
            nest.addresses[a].strides[axes[parallel].old] * first_block * axes[block_axis].scale;
      }
      store_sums(piece, first_sums, first_block * axes[block_axis].sums_stride);
      out.push_back(calls_.nest_on_some(piece.finish(), buffers, times));
    };
    sum_run(0, whole, length);
    if (rest > 0) sum_run(whole, 1, rest);

    const int64_t block_stride = axes[block_axis].sums_stride;
    std::erase_if(axes, [&](const NewAxis& axis) { return axis.old >= nest.parallel_axes; });
    axes.push_back({cut, sums / results, 0, block_stride});
    Piece total(nest, axes, nest.parallel_axes);
    load_sums(total, first_sums);
    return total.finish();
  }

  static void store_sums(Piece& piece, int buffer, int64_t offset) {
    piece.nest().totals.clear();
    for (Accumulator& accumulator : piece.nest().accumulators) {
      accumulator.initial = piece.identity(accumulator);
      piece.nest().totals.push_back(
          {accumulator.node, piece.address(piece.sum_in(buffer++, offset))});
    }
  }

  static void load_sums(Piece& piece, int buffer) {
    piece.nest().stores.clear();
    for (Accumulator& accumulator : piece.nest().accumulators) {
      const NodeId sum = piece.load(piece.type(accumulator.node), piece.sum_in(buffer++));
      accumulator.next = piece.apply(piece[accumulator.next].op, accumulator.node, sum);
    }
  }

  Plan& plan_;
  CallMaker calls_;
  std::map<KernelId, Nest> long_sums_;
};

}  // namespace

void split_long_sums(Plan& plan) { SumSplitter(plan).run(); }

}  // namespace hlod::plan
