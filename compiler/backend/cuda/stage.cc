#include "compiler/backend/cuda/stage.h"

#include <algorithm>
#include <bit>

#include "compiler/backend/cuda/emit/functions.h"

namespace hlod::cuda {
namespace {

constexpr int kWidest = 4;
constexpr int kUsualThreads = 256;
/// With about this many threads, a large GPU hides the latency of its memory.
constexpr int64_t kEnoughThreads = 1 << 16;
/// One thread does a reduction of up to this many points.
constexpr int64_t kShortReduction = 9;
/// A longer body is not copied for each point of a vector, which would spill registers.
constexpr size_t kLongestVectorised = 160;
/// A kernel can take 4,095 arguments, and each is read by a node.
constexpr size_t kMostStageNodes = 2000;

int64_t power_of_two_from(int64_t number) { return std::bit_ceil<uint64_t>(number); }

/// Counts the loads that are contiguous along `axis`, less those that are strided.
int density_along(const Nest& nest, int axis) {
  int density = 0;
  for (const Node& node : nest.nodes) {
    if (node.op != ScalarOp::load) continue;
    const Address& address = nest.addresses[node.value];
    const int64_t stride = std::abs(address.strides[axis]);
    density += stride == 1 ? 1 : stride > 1 ? -1 : 0;
  }
  return density;
}

/// The most points along `axis` that one thread can take, given room for `room`.
int width_along(const Stage& stage, int axis, int64_t room) {
  if (axis < 0 || stage.limit || stage.nest.nodes.size() > kLongestVectorised) return 1;
  int width = kWidest;
  while (width > 1 && (width > room || stage.nest.extents[axis] % width != 0)) width /= 2;
  return width;
}

bool can_share_reduction(const Stage& stage) {
  return !stage.folds.empty() && stage.reduced_points() > kShortReduction;
}

}  // namespace

Stage::Stage(Nest whole) : nest(std::move(whole)) {
  std::erase_if(nest.stores, [&](const Store& store) {
    const int buffer = nest.addresses[store.address].buffer;
    if (buffer == kLimit) limit = store.node;
    adds |= buffer == kAdds;
    return buffer < 0;
  });
  if (limit || nest.axes() == nest.parallel_axes) return;
  folds = as_folds(nest);
  const int across = nest.parallel_axes - 1;
  along_rows = across < 0 || nest.extents[across] < 8 ||
               density_along(nest, nest.axes() - 1) > density_along(nest, across);
}

void Stage::lay_out(int threads, int64_t points) {
  points_per_block = points;
  if (can_share_reduction(*this)) {
    const int64_t spare = threads / power_of_two_from(points);
    const int64_t wanted = along_rows ? std::max<int64_t>(spare, kWarp) : spare;
    width = along_rows ? width_along(*this, nest.axes() - 1, reduced_points() / kWarp) : 1;
    lanes = static_cast<int>(
        std::clamp<int64_t>(wanted, 1, power_of_two_from(reduced_points() / width)));
  }
  if (lanes > 1) return;
  width = width_along(*this, vector_axis(), points / threads);
  while (points % width != 0) width /= 2;
}

BlockShape block_shape(const Stage& stage) {
  const int64_t points = stage.nest.parallel_points();
  if (!can_share_reduction(stage)) {
    const int threads = static_cast<int>(
        std::clamp<int64_t>(power_of_two_from(points / kUsualThreads), kWarp, kUsualThreads));
    const int width = width_along(stage, stage.vector_axis(), points / (kEnoughThreads / 2));
    return {threads, int64_t{threads} * width};
  }
  // Across rows, a block reads at least 32 bytes of each.
  const int64_t fewest_points = stage.along_rows ? 1 : points < kEnoughThreads / kWarp ? 8 : kWarp;
  const int64_t most_threads = stage.nest.nodes.size() > kLongestVectorised / 4 ? 256 : 1024;
  const int64_t steps = stage.reduced_points() / (stage.along_rows ? kWidest : 1);
  int64_t lanes =
      stage.along_rows ? std::min<int64_t>(power_of_two_from(stage.reduced_points()), kWarp) : 1;
  while (points * lanes < 2 * kEnoughThreads && steps >= 4 * lanes &&
         fewest_points * lanes < most_threads) {
    lanes *= 2;
  }
  const int64_t threads = std::max<int64_t>(fewest_points * lanes, kUsualThreads / 2);
  return {static_cast<int>(threads), threads / lanes};
}

std::vector<ElementType> address_types(const Nest& nest) {
  std::vector<ElementType> types(nest.addresses.size());
  for (const Node& node : nest.nodes) {
    if (node.has_address()) types[node.value] = node.type;
  }
  for (const auto* stores : {&nest.stores, &nest.totals}) {
    for (const Store& store : *stores) types[store.address] = nest.nodes[store.node].type;
  }
  return types;
}

bool can_generate(const Nest& nest) {
  return nest.nodes.size() <= kMostStageNodes &&
         std::ranges::all_of(nest.nodes, [&](const Node& node) {
           const ElementType input =
               node.used().empty() ? node.type : nest.nodes[node.used().back()].type;
           return has_code(node, input);
         });
}

}  // namespace hlod::cuda
