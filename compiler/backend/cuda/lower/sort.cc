// Sorts with a bitonic network in which every exchange puts the lesser element first. So a row
// needs no padding to a power of two, and no element is lost whatever the comparator does. The
// exchanges that stay within a tile run in shared memory.

#include <bit>

#include "compiler/backend/cuda/joining.h"
#include "compiler/backend/cuda/lower/lowering.h"

namespace hlod::cuda {
namespace {

using enum ScalarOp;

constexpr int64_t kLongestTile = 2048;

/// One round of the network, in which element i is compared with element i ^ `flips`. `below` masks
/// the bits below the highest bit of `flips`.
struct Round {
  int64_t flips, below;
};

class Sorter {
 public:
  Sorter(Lowering& out, SortSpec sorting, Buffers buffers)
      : out_(out),
        sorting_(std::move(sorting)),
        arrays_(buffers.begin(), buffers.end()),
        padded_(
            static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(sorting_.length, 2)))),
        tile_(std::min(padded_, kLongestTile)) {
    if (sorting_.has_ties) {
      // Ties are broken by each element's original position, which makes the sort stable.
      const ElementType type = (sorting_.length - 1) >> 31 ? ElementType::s64 : ElementType::s32;
      sorting_.types.push_back(type);
      arrays_.push_back(add_buffer(
          out.plan, sorting_.outer * sorting_.length * sorting_.inner * byte_size(type)));
    }
    for (const ElementType type : sorting_.types) element_bytes_ += byte_size(type);
    while (tile_ * element_bytes_ > kMostSharedBytes) tile_ /= 2;
  }

  void run() {
    if (tile_ < 2) return;
    std::vector<Round> waiting;
    for (int64_t run = 2; run <= padded_; run *= 2) {
      for (int64_t half = run / 2; half > 0; half /= 2) {
        const Round round{2 * half == run ? run - 1 : half, half - 1};
        if (half < tile_) {
          waiting.push_back(round);
          continue;
        }
        if (!waiting.empty()) in_tiles(std::exchange(waiting, {}));
        across_tiles(round);
      }
    }
    in_tiles(waiting);
  }

  /// The buffer of the elements' original positions. It exists only if there can be ties.
  BufferId origins() const { return arrays_.back(); }

 private:
  /// Gives the address of element i of the builder's row, or of its tile.
  using Locator = std::function<Address(const Address& i)>;

  void across_tiles(Round round) {
    CallBuilder builder(Ints{sorting_.outer, sorting_.inner, 1, padded_ / 2});
    exchange(builder, table({&round, 1}), builder.fixed(0), arrays_,
             [&](const Address& i) { return in_row(builder, i); });
    out_.add(builder);
  }

  void in_tiles(std::span<const Round> rounds) {
    const int64_t tiles = sorting_.outer * sorting_.inner * tiles_per_row();
    std::vector<BufferId> staged;
    for (const ElementType type : sorting_.types) {
      staged.push_back(add_buffer(out_.plan, tiles * tile_ * byte_size(type)));
    }
    CallBuilder builder(Ints{sorting_.outer, sorting_.inner, tiles_per_row(), tile_ / 2});
    const Address trip = builder.term(builder.read(ElementType::s64, kTrip, builder.fixed(0)));
    exchange(builder, table(rounds), trip, staged,
             [&](const Address& i) { return in_tile(builder, i); });
    Step loop{.kind = Step::Kind::loop,
              .blocks = {{}, {builder.finish(out_.plan)}},
              .trips = rounds.size()};
    Block stages = {move_tiles(staged, true), std::move(loop), move_tiles(staged, false)};
    const int64_t blocks = blocks_for(tiles, tile_, kMostSharedBytes / (tile_ * element_bytes_));
    out_.steps.push_back(make_kernel(out_.plan, std::move(stages), blocks, staged));
    is_started_ = true;
  }

  Step move_tiles(Buffers staged, bool inwards) {
    CallBuilder builder(Ints{sorting_.outer, sorting_.inner, tiles_per_row(), tile_});
    const Address i = builder.along(2) * tile_ + builder.along(3);
    if (sorting_.length % tile_ != 0)
      builder.only_where(builder.is_below(builder.number(i), sorting_.length));
    const Address near = in_tile(builder, builder.along(3)), far = in_row(builder, i);
    for (size_t a = 0; a < arrays_.size(); ++a) {
      const ElementType type = sorting_.types[a];
      if (!inwards) {
        builder.write(arrays_[a], far, builder.read(type, staged[a], near));
      } else if (sorting_.has_ties && !is_started_ && a + 1 == arrays_.size()) {
        builder.write(staged[a], near, builder.index(type, i));
      } else {
        builder.write(staged[a], near, builder.read(type, arrays_[a], far));
      }
    }
    return builder.finish(out_.plan);
  }

  /// The builder's last dimension counts pairs, and `round` is a row of the table.
  void exchange(CallBuilder& builder, BufferId table, const Address& round, Buffers arrays,
                const Locator& locate) {
    const NodeId flips = builder.read(ElementType::s64, table, round * 2);
    const NodeId below = builder.read(ElementType::s64, table, round * 2 + builder.fixed(1));
    const NodeId pair = builder.number(builder.along(3));
    const NodeId low =
        builder.apply(add, pair, builder.apply(bit_and, pair, builder.apply(bit_not, below)));
    const Address first = builder.term(low),
                  second = builder.term(builder.apply(bit_xor, low, flips));
    if (sorting_.length != padded_) {
      builder.only_where(
          builder.is_below(builder.number(builder.along(2) * tile_ + second), sorting_.length));
    }
    std::vector<NodeId> as_is, swapped;
    for (size_t a = 0; a < arrays.size(); ++a) {
      const NodeId x = builder.read(sorting_.types[a], arrays[a], locate(first));
      const NodeId y = builder.read(sorting_.types[a], arrays[a], locate(second));
      as_is.insert(as_is.end(), {x, y});
      swapped.insert(swapped.end(), {y, x});
    }
    NodeId swaps = builder.call(sorting_.less, swapped)[0];
    if (sorting_.has_ties) {
      const NodeId started_later = builder.apply(less, as_is.back(), swapped.back());
      const NodeId belongs_first = builder.call(sorting_.less, as_is)[0];
      swaps = builder.select(builder.apply(equal, swaps, belongs_first), started_later, swaps);
    }
    for (size_t i = 0; i < as_is.size(); ++i) {
      builder.write(arrays[i / 2], locate(i % 2 == 0 ? first : second),
                    builder.select(swaps, swapped[i], as_is[i]));
    }
  }

  /// Stores the rounds as a constant, so that kernels which differ only in their rounds share their
  /// code.
  BufferId table(std::span<const Round> rounds) const {
    std::string& constants = out_.plan.constants;
    constants.resize((constants.size() + sizeof(Round) - 1) / sizeof(Round) * sizeof(Round));
    const BufferId id = add_buffer(out_.plan, static_cast<int64_t>(rounds.size_bytes()));
    out_.plan.buffers[id].space = proto::Place::CONSTANT;
    out_.plan.buffers[id].at = std::ssize(constants);
    constants.append(reinterpret_cast<const char*>(rounds.data()), rounds.size_bytes());
    return id;
  }

  int64_t tiles_per_row() const { return (sorting_.length + tile_ - 1) / tile_; }
  Address in_row(const CallBuilder& builder, const Address& i) const {
    return (builder.along(0) * sorting_.length + i) * sorting_.inner + builder.along(1);
  }
  Address in_tile(const CallBuilder& builder, const Address& i) const {
    return builder.strided(
               row_major_strides(Ints{sorting_.outer, sorting_.inner, tiles_per_row()})) *
               tile_ +
           i;
  }

  Lowering& out_;
  SortSpec sorting_;
  std::vector<BufferId> arrays_;
  int64_t padded_, tile_, element_bytes_ = 0;
  bool is_started_ = false;
};

}  // namespace

void lower_sort(Lowering& out, SortSpec sorting, Buffers buffers) {
  Sorter(out, std::move(sorting), buffers).run();
}

Nest plain_less(ElementType type) {
  plan::NestBuilder b;
  const NodeId left = b.load(type, {.buffer = 0});
  b.nest().stores.push_back({b.apply(less, left, b.load(type, {.buffer = 1})), b.address({})});
  return b.finish();
}

/// Maps the elements to unsigned numbers whose order puts the best first, and sorts those.
void lower_top_k(Lowering& out, const proto::TopK& spec, Buffers buffers) {
  const auto type = static_cast<ElementType>(spec.type());
  const ElementType word = unsigned_of_size(byte_size(type));
  const int sign = info(type).bits - 1;
  const BufferId ranks = add_buffer(out.plan, spec.rows() * spec.length() * byte_size(type));
  CallBuilder ranking(Ints{spec.rows() * spec.length()});
  NodeId rank = ranking.read(word, buffers[0], ranking.along(0));
  if (is_float(type)) {
    const NodeId if_negative = ranking.apply_with(shift_right_arithmetic, rank, sign);
    rank = ranking.apply(bit_xor, rank, ranking.apply_with(shift_right_logical, if_negative, 1));
  }
  if (!is_unsigned(type)) rank = ranking.apply_with(bit_xor, rank, uint64_t{1} << sign);
  ranking.write(ranks, ranking.along(0), spec.largest() ? ranking.apply(bit_not, rank) : rank);
  out.add(ranking);

  Sorter sorter(out, {spec.rows(), spec.length(), 1, {word}, plain_less(word)}, {&ranks, 1});
  sorter.run();

  CallBuilder best(Ints{spec.rows(), spec.k()});
  const Address row = best.along(0) * spec.length(), to = best.strided(Ints{spec.k(), 1});
  const NodeId origin = best.read(ElementType::s32, sorter.origins(), row + best.along(1));
  best.write(buffers[1], to,
             best.read(type, buffers[0], row + best.term(best.convert(origin, ElementType::s64))));
  best.write(buffers[2], to, origin);
  out.add(best);
}

}  // namespace hlod::cuda
