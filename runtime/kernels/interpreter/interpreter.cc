// Runs a loop nest without generating code. It works on a tile of points at a time, so that each
// node costs one call of a vectorised primitive per tile, and values stay in the L1 cache.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "runtime/kernels/interpreter/registers.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/odometer.h"

namespace hlod {
namespace {

constexpr size_t kTileBytes = size_t{24} << 10;

/// Tiles have two axes, so a nest needs two parallel ones.
Nest with_two_parallel_axes(Nest nest) {
  const int missing = std::max(2 - nest.parallel_axes, 0);
  nest.parallel_axes += missing;
  nest.extents.insert(nest.extents.begin(), missing, 1);
  for (Address& address : nest.addresses) {
    address.strides.insert(address.strides.begin(), missing, 0);
  }
  return nest;
}

/// Whether the loads are more contiguous along the last reduced axis than along the last parallel
/// one.
bool reads_along_reduction(const Nest& nest) {
  const int parallel = nest.parallel_axes - 1;
  if (nest.extents.back() < 8) return false;
  if (nest.extents[parallel] < 8) return true;
  int votes = 0;
  for (const Address& address : nest.addresses) {
    if (address.strides.back() == 0 || address.strides[parallel] == 0) continue;
    votes += std::abs(address.strides.back()) < std::abs(address.strides[parallel]) ? 1 : -1;
  }
  return votes >= 0;
}

class Interpreter final : public Kernel {
 public:
  Interpreter(Nest nest, Isa isa);
  void run(void* const* buffers, int64_t begin, int64_t end) const override;

 private:
  class Run;

  /// Returns the nodes that the stores and roots need, except those that are computed once per run.
  std::vector<NodeId> schedule(std::span<const Store> stores, std::vector<NodeId> roots) const {
    std::vector<NodeId> order = needed_by(nest_, stores, std::move(roots));
    std::erase_if(order, [&](NodeId id) {
      return varies_[id] == 0 || nest_.nodes[id].op == ScalarOp::accumulator;
    });
    return order;
  }

  Nest nest_;
  LaneProgram program_;
  std::vector<AxisSet> varies_;
  int64_t lanes_;
  /// If there are any of these, a tile's columns lie along the last reduced axis.
  std::vector<std::pair<RowFold, NodeId>> row_folds_;
  std::vector<NodeId> once_, start_, step_, finish_;
};

Interpreter::Interpreter(Nest nest, Isa isa)
    : nest_(with_two_parallel_axes(std::move(nest))),
      program_(nest_, isa),
      varies_(variation(nest_)),
      lanes_(std::min<int64_t>(
          std::clamp<size_t>(std::bit_floor(kTileBytes / program_.lane_bytes()), 128, 2048),
          nest_.points())) {
  units_ = nest_.parallel_points();
  cycles_ = nest_.points() / 4 * cycles_per_vector(nest_);

  std::vector<NodeId> initials, nexts;
  for (const Accumulator& accumulator : nest_.accumulators) {
    initials.push_back(accumulator.initial);
    nexts.push_back(accumulator.next);
  }
  if (nest_.axes() > nest_.parallel_axes && reads_along_reduction(nest_)) {
    for (const Fold& fold : as_folds(nest_)) {
      nexts[row_folds_.size()] = fold.value;
      row_folds_.emplace_back(find_row_fold(fold.op, nest_.nodes[fold.value].type), fold.value);
    }
  }
  for (NodeId id = 0; id < program_.size(); ++id) {
    if (varies_[id] == 0) once_.push_back(id);
  }
  start_ = schedule({}, initials);
  step_ = schedule(nest_.stores, nexts);
  finish_ = schedule(nest_.totals, {});
}

/// The state of one thread while it runs a range of units.
class Interpreter::Run {
 public:
  Run(const Interpreter& kernel, void* const* buffers)
      : kernel_(kernel),
        nest_(kernel.nest_),
        buffers_(buffers),
        registers_(kernel.program_, kernel.lanes_) {
    std::fill_n(point_, nest_.axes(), 0);
    tile_ = {0, 0, 1, kernel.lanes_};
    evaluate(kernel.once_);
  }

  void units(int64_t begin, int64_t end) {
    const int last = nest_.parallel_axes - 1;
    const int64_t width = nest_.extents[last];
    const int64_t lanes = kernel_.lanes_;
    while (begin < end) {
      seek(point_, IntSpan(nest_.extents).first(nest_.parallel_axes), begin);
      const int64_t in_row = std::min(width - point_[last], end - begin);
      if (!kernel_.row_folds_.empty()) {
        const int64_t rows = std::clamp<int64_t>(lanes / nest_.extents.back(), 1, in_row);
        fold_rows(rows);
        begin += rows;
        continue;
      }
      tile_ = {last - 1, last, 1, std::min(in_row, lanes)};
      if (tile_.columns == width) {
        tile_.rows = std::min(std::min(lanes, end - begin) / width,
                              nest_.extents[last - 1] - point_[last - 1]);
      }
      begin += tile_.lanes();
      if (nest_.accumulators.empty()) {
        map();
      } else {
        reduce_lanes();
      }
    }
  }

 private:
  struct Tile {
    int row_axis, column_axis;
    int64_t rows, columns;
    int64_t lanes() const { return rows * columns; }
  };

  void map() {
    // If there is one result, its last node is computed straight into the output, which saves a
    // copy.
    const std::span<const NodeId> step = kernel_.step_;
    const Store& result = nest_.stores.front();
    const Address& address = nest_.addresses[result.address];
    if (nest_.stores.size() == 1 && !step.empty() && step.back() == result.node &&
        kernel_.program_[result.node].primitive && address.terms.empty() &&
        layout(address).is_dense()) {
      evaluate(step.first(step.size() - 1));
      registers_.compute(result.node, locate(address, result.node, offset(address)), tile_.lanes());
      return;
    }
    evaluate(step);
    store(nest_.stores);
  }

  /// Reduces with one result in each lane, which takes its values in order.
  void reduce_lanes() {
    start_accumulators();
    do {
      evaluate(kernel_.step_);
      store(nest_.stores);
      for (const Accumulator& accumulator : nest_.accumulators) {
        copy(accumulator.node, accumulator.next);
      }
    } while (
        advance(point_ + nest_.parallel_axes, IntSpan(nest_.extents).subspan(nest_.parallel_axes)));
    finish_accumulators();
  }

  /// Reduces each row of the tile to one result.
  void fold_rows(int64_t rows) {
    const int last = nest_.axes() - 1;
    const int row_axis = nest_.parallel_axes - 1;
    const Tile results = {row_axis - 1, row_axis, 1, rows};
    const IntSpan outer = IntSpan(nest_.extents).first(last).subspan(nest_.parallel_axes);
    tile_ = results;
    start_accumulators();
    do {
      for (int64_t& at = point_[last]; at < nest_.extents[last]; at += tile_.columns) {
        tile_ = {row_axis, last, rows, std::min(nest_.extents[last] - at, kernel_.lanes_)};
        evaluate(kernel_.step_);
        store(nest_.stores);
        for (size_t i = 0; i < nest_.accumulators.size(); ++i) {
          const auto [fold, value] = kernel_.row_folds_[i];
          fold(registers_[nest_.accumulators[i].node], registers_[value], rows, tile_.columns);
        }
      }
      point_[last] = 0;
    } while (advance(point_ + nest_.parallel_axes, outer));
    tile_ = results;
    finish_accumulators();
  }

  void start_accumulators() {
    evaluate(kernel_.start_);
    for (const Accumulator& accumulator : nest_.accumulators) {
      copy(accumulator.node, accumulator.initial);
    }
  }

  void finish_accumulators() {
    evaluate(kernel_.finish_);
    store(nest_.totals);
  }

  void copy(NodeId to, NodeId from) {
    std::memmove(registers_.claim(to), registers_[from], tile_.lanes() * moves(to).bytes);
  }

  void evaluate(std::span<const NodeId> order) {
    for (const NodeId id : order) {
      const Node& node = kernel_.program_[id].node;
      if (node.op == ScalarOp::load) {
        load(id, nest_.addresses[node.value]);
      } else if (node.op == ScalarOp::index) {
        index(id, nest_.addresses[node.value]);
      } else {
        registers_.compute(id, registers_.claim(id), tile_.lanes());
      }
    }
  }

  void load(NodeId id, const Address& address) {
    if (differs_along_columns(address)) {
      moves(id).gather(registers_.claim(id), buffers_[address.buffer], lane_offsets(address),
                       tile_.lanes());
    } else if (!address.terms.empty()) {
      void* lanes = registers_.claim(id);
      for_each_row(address, id, [&](void* memory, int64_t lane, const BlockLayout& row) {
        moves(id).read(moves(id).at(lanes, lane), memory, row);
      });
    } else if (layout(address).is_dense() && nest_.stores.size() + nest_.totals.size() == 1) {
      // With a second store, the first might overwrite what this points at.
      registers_.bind(id, locate(address, id, offset(address)));
    } else {
      moves(id).read(registers_.claim(id), locate(address, id, offset(address)), layout(address));
    }
  }

  void store(std::span<const Store> stores) {
    for (const auto [id, address_number] : stores) {
      const Address& address = nest_.addresses[address_number];
      if (differs_along_columns(address)) {
        moves(id).scatter(buffers_[address.buffer], registers_[id], lane_offsets(address),
                          tile_.lanes());
      } else if (!address.terms.empty()) {
        for_each_row(address, id, [&, id = id](void* memory, int64_t lane, const BlockLayout& row) {
          moves(id).write(memory, moves(id).at(registers_[id], lane), row);
        });
      } else {
        moves(id).write(locate(address, id, offset(address)), registers_[id], layout(address));
      }
    }
  }

  void index(NodeId id, const Address& address) {
    const int64_t* numbers = lane_offsets(address);
    if (moves(id).bytes == sizeof(int64_t)) {
      std::copy_n(numbers, tile_.lanes(), static_cast<int64_t*>(registers_.claim(id)));
    } else {
      std::copy_n(numbers, tile_.lanes(), static_cast<int32_t*>(registers_.claim(id)));
    }
  }

  /// This serves an address whose data-dependent terms are constant along each row.
  template <class Move>
  void for_each_row(const Address& address, NodeId id, const Move& move) {
    const BlockLayout block = layout(address);
    const int64_t start = offset(address);
    for (int64_t row = 0; row < block.rows; ++row) {
      const int64_t lane = row * block.columns;
      int64_t element = start + row * block.row_stride;
      for (const Address::Term& term : address.terms) element += lanes_of(term)[lane] * term.stride;
      move(locate(address, id, element), lane, {1, block.columns, 0, block.column_stride});
    }
  }

  const int64_t* lane_offsets(const Address& address) {
    auto* offsets = static_cast<int64_t*>(registers_.spare());
    const BlockLayout block = layout(address);
    const int64_t start = offset(address);
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column) {
        offsets[row * block.columns + column] =
            start + row * block.row_stride + column * block.column_stride;
      }
    }
    for (const Address::Term& term : address.terms) {
      const int64_t* values = lanes_of(term);
      for (int64_t lane = 0; lane < tile_.lanes(); ++lane) {
        offsets[lane] += values[lane] * term.stride;
      }
    }
    return offsets;
  }

  bool differs_along_columns(const Address& address) const {
    return std::ranges::any_of(address.terms, [&](const Address::Term& term) {
      return (kernel_.varies_[term.node] & axis_bit(tile_.column_axis)) != 0;
    });
  }

  /// Returns the offset of the tile's first point, without the data-dependent terms.
  int64_t offset(const Address& address) const {
    int64_t element = address.offset;
    for (int axis = 0; axis < nest_.axes(); ++axis) element += address.strides[axis] * point_[axis];
    return element;
  }

  BlockLayout layout(const Address& address) const {
    return {tile_.rows, tile_.columns, address.strides[tile_.row_axis],
            address.strides[tile_.column_axis]};
  }

  void* locate(const Address& address, NodeId id, int64_t element) const {
    return moves(id).at(buffers_[address.buffer], element);
  }
  const int64_t* lanes_of(const Address::Term& term) const {
    return static_cast<const int64_t*>(registers_[term.node]);
  }
  const Moves& moves(NodeId id) const { return *kernel_.program_[id].moves; }

  const Interpreter& kernel_;
  const Nest& nest_;
  void* const* buffers_;
  Registers registers_;
  int64_t point_[kMostAxes + 2];
  Tile tile_;
};

void Interpreter::run(void* const* buffers, int64_t begin, int64_t end) const {
  Run(*this, buffers).units(begin, end);
}

}  // namespace

std::unique_ptr<Kernel> make_interpreter(Nest nest, Isa isa) {
  return std::make_unique<Interpreter>(std::move(nest), isa);
}

}  // namespace hlod
