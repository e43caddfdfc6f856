#include <algorithm>

#include "compiler/backend/cuda/emit/block_builder.h"
#include "compiler/backend/cuda/emit/functions.h"
#include "compiler/backend/scalar_emitter.h"

namespace hlod::cuda {
namespace {

using llvm::Value;
/// A value for each of a thread's points, or one for them all.
using Values = llvm::SmallVector<Value*, 4>;

/// A reduction is unrolled if that makes no more nodes than this.
constexpr int64_t kLongestUnrolled = 200;
constexpr int kWidestAccess = 16;

bool needs_wide_numbers(const Stage& stage) {
  constexpr double kLargest = 1 << 30;
  const Nest& nest = stage.nest;
  if (nest.points() >= kLargest || (stage.limit && nest.axes() > nest.parallel_axes)) return true;
  return std::ranges::any_of(nest.addresses, [&](const Address& address) {
    double reach = std::abs(address.offset);
    for (int axis = 0; axis < nest.axes(); ++axis) {
      reach += std::abs(static_cast<double>(address.strides[axis])) * nest.extents[axis];
    }
    return reach >= kLargest;
  });
}

class StageEmitter {
 public:
  StageEmitter(BlockBuilder& ir, const Stage& stage, Value* trip)
      : ir_(ir),
        stage_(stage),
        nest_(stage.nest),
        trip_(trip),
        varies_(variation(nest_)),
        types_(address_types(nest_)),
        number_type_(ir.getIntNTy(needs_wide_numbers(stage) ? 64 : 32)),
        coordinates_(nest_.axes()),
        values_(nest_.nodes.size()),
        at_once_(ir.kernel().threads / stage.lanes) {
    for (const Accumulator& accumulator : nest_.accumulators) {
      Values& variables = totals_.emplace_back();
      for (int i = 0; i < stage.width; ++i)
        variables.push_back(ir.variable(type_of(accumulator.node)));
    }
  }

  /// An item is the parallel points that one thread takes at a time, or the one point that the
  /// lanes of a reduction share.
  void emit() {
    const int64_t points_each = stage_.lanes > 1 ? 1 : stage_.width;
    const int64_t items = nest_.parallel_points() / points_each;
    const int64_t items_here = stage_.points_per_block / points_each;
    Value* thread = ir_.CreateZExt(ir_.thread(), number_type_);
    Value* inner = number(stage_.along_rows ? stage_.lanes : at_once_);
    Value* place = ir_.CreateUDiv(thread, inner);
    lane_ = ir_.CreateURem(thread, inner);
    if (!stage_.along_rows) std::swap(place, lane_);

    const auto round = [&](Value* first) {
      Value* local = ir_.CreateAdd(place, first);
      Value* before = times(ir_.CreateZExt(ir_.block(), number_type_), items_here);
      Value* item = ir_.CreateAdd(before, local);
      Value* is_there = ir_.getTrue();
      if (items_here % at_once_ != 0) is_there = ir_.CreateICmpULT(local, number(items_here));
      if (items % items_here != 0)
        is_there = both(is_there, ir_.CreateICmpULT(item, number(items)));
      locate(0, nest_.parallel_axes, times(item, points_each));
      stage_.lanes > 1 ? shared_item(is_there) : when(is_there, [&] { own_item(); });
    };
    if (items_here <= at_once_) return round(number(0));
    ir_.count(number(0), number(items_here), at_once_, round);
  }

 private:
  // The work at one item

  void own_item() {
    Value* steps = number(stage_.reduced_points());
    if (stage_.limit) {
      compute(needed_by(nest_, {}, {*stage_.limit}));
      steps = values_[*stage_.limit][0];
    }
    when(ir_.CreateIsNotNull(steps), [&] {
      start_totals();
      if (nest_.axes() == nest_.parallel_axes) steps = number(1);
      reduce(number(0), steps, 1);
      load_totals();
      finish(nest_.totals);
    });
  }

  /// Threads that have no item take part too, since shuffles and barriers need every thread.
  void shared_item(Value* is_there) {
    scoped([&] { start_totals(); });
    when(is_there, [&] {
      reduce(times(lane_, stage_.width), number(stage_.reduced_points()),
             int64_t{stage_.lanes} * stage_.width);
    });
    scoped([&] {
      load_totals();
      for (size_t i = 0; i < totals_.size(); ++i) fold_lanes(i);
      when(both(is_there, ir_.CreateIsNull(lane_)), [&] {
        totals_differ_ = false;
        finish(nest_.totals);
        totals_differ_ = true;
      });
    });
  }

  void reduce(Value* begin, Value* end, int64_t step) {
    std::vector<NodeId> nexts;
    for (const Accumulator& accumulator : nest_.accumulators) nexts.push_back(accumulator.next);
    const std::vector<NodeId> body = needed_by(nest_, nest_.stores, nexts);
    std::vector<NodeId> invariants = body;
    std::erase_if(invariants, [&](NodeId id) { return varies_[id] >> nest_.parallel_axes != 0; });
    compute(invariants);

    const auto advance = [&](Value* point) {
      scoped([&] {
        locate(nest_.parallel_axes, nest_.axes(), point);
        load_totals();
        compute(body);
        for (const Store& each : nest_.stores) store(each);
        for (size_t i = 0; i < nexts.size(); ++i) set_total(i, nexts[i]);
      });
    };
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(end);
    const int64_t points = known ? known->getSExtValue() : 0;
    const int64_t size = std::ssize(body) * stage_.width;
    if (!known || points % step != 0 ||
        (points > step && points / step > kLongestUnrolled / size)) {
      return ir_.count(begin, end, step, advance);
    }
    for (int64_t at = 0; at < points; at += step) advance(ir_.CreateAdd(begin, number(at)));
  }

  /// Leaves the whole total in lane 0: first by shuffles in each warp, then through shared memory.
  void fold_lanes(size_t accumulator) {
    const NodeId id = nest_.accumulators[accumulator].node;
    const ElementType type = nest_.nodes[id].type;
    Value* total = values_[id][0];
    const auto add = [&](Value* other) {
      total = codegen::emit_op(ir_, stage_.folds[accumulator].op, type, type, {{total, other}},
                               codegen::Machine::gpu);
    };
    for (Value* other : llvm::drop_begin(values_[id])) add(other);

    int distance = stage_.along_rows ? 1 : at_once_;
    const int span = distance * stage_.lanes;
    for (; distance < std::min(span, kWarp); distance *= 2) add(ir_.shuffle(total, distance));
    if (distance < span) {
      Value* result = totals_[accumulator][0];
      ir_.CreateStore(total, ir_.exchange_slot(ir_.thread()));
      ir_.barrier();
      ir_.when(ir_.CreateIsNull(lane_), [&] {
        for (int other = distance; other < span; other += distance) {
          add(ir_.CreateLoad(type_of(id),
                             ir_.exchange_slot(ir_.CreateAdd(ir_.thread(), ir_.getInt32(other)))));
        }
        ir_.CreateStore(total, result);
      });
      ir_.barrier();
      total = ir_.CreateLoad(type_of(id), result);
    }
    values_[id] = {total};
  }

  void start_totals() {
    for (size_t i = 0; i < totals_.size(); ++i) {
      compute(needed_by(nest_, {}, {nest_.accumulators[i].initial}));
      set_total(i, nest_.accumulators[i].initial);
    }
  }

  void set_total(size_t accumulator, NodeId id) {
    for (int i = 0; i < stage_.width; ++i) ir_.CreateStore(value(id, i), totals_[accumulator][i]);
  }

  void load_totals() {
    for (size_t i = 0; i < totals_.size(); ++i) {
      const NodeId id = nest_.accumulators[i].node;
      values_[id].clear();
      for (Value* variable : totals_[i])
        values_[id].push_back(ir_.CreateLoad(type_of(id), variable));
    }
  }

  void finish(std::span<const Store> stores) {
    compute(needed_by(nest_, stores));
    for (const Store& each : stores) store(each);
  }

  // Nodes

  void compute(std::span<const NodeId> needed) {
    for (const NodeId id : needed) {
      if (!values_[id].empty()) continue;
      const Node& node = nest_.nodes[id];
      if (node.op == ScalarOp::load) {
        values_[id] = load(node);
        continue;
      }
      for (int i = 0; i < copies(varies_[id]); ++i) values_[id].push_back(compute(node, i));
    }
  }

  Value* compute(const Node& node, int point) {
    if (node.op == ScalarOp::constant) return from_bits(ir_.getInt64(node.value), node.type);
    if (node.op == ScalarOp::index) {
      return ir_.CreateSExtOrTrunc(element(nest_.addresses[node.value], point), type_of(node.type));
    }
    Values inputs;
    for (const NodeId input : node.used()) inputs.push_back(value(input, point));
    return emit_node(ir_, node, nest_.nodes[node.used().back()].type, inputs);
  }

  int copies(AxisSet axes) const {
    if (stage_.width == 1) return 1;
    return axes & (axis_bit(stage_.vector_axis()) | (totals_differ_ ? kCarried : 0)) ? stage_.width
                                                                                     : 1;
  }
  Value* value(NodeId id, int point) const { return values_[id][point % values_[id].size()]; }

  // Memory

  /// Sets the coordinates of some axes, from the row-major number of a point.
  void locate(int first, int last, Value* point) {
    for (int axis = last - 1; axis > first; --axis) {
      coordinates_[axis] = ir_.CreateURem(point, number(nest_.extents[axis]));
      point = ir_.CreateUDiv(point, number(nest_.extents[axis]));
    }
    if (first < last) coordinates_[first] = point;
  }

  Value* element(const Address& address, int point) {
    Value* sum =
        number(address.offset + (point ? point * address.strides[stage_.vector_axis()] : 0));
    for (int axis = 0; axis < nest_.axes(); ++axis) {
      if (address.strides[axis] == 0) continue;
      sum = ir_.CreateNSWAdd(times(coordinates_[axis], address.strides[axis]), sum);
    }
    for (const auto [node, stride] : address.terms) {
      sum = ir_.CreateAdd(times(value(node, point), stride), ir_.CreateSExt(sum, ir_.getInt64Ty()));
    }
    return sum;
  }

  Value* pointer(size_t address, int point) {
    return ir_.CreateGEP(ir_.getIntNTy(8 * byte_size(types_[address])),
                         ir_.buffer(nest_.addresses[address].buffer),
                         element(nest_.addresses[address], point));
  }

  /// How many of a thread's points one aligned instruction can reach at this address.
  int points_per_access(size_t number) const {
    const Address& address = nest_.addresses[number];
    const int axis = stage_.vector_axis();
    if (stage_.width == 1 || stage_.adds || address.strides[axis] != 1) return 1;
    const int size = byte_size(types_[number]);
    int64_t steps = address.offset | ir_.kernel().slots[address.buffer].part_bytes / size;
    for (int other = 0; other < nest_.axes(); ++other) {
      if (other != axis) steps |= address.strides[other];
    }
    for (const auto [node, stride] : address.terms) steps |= copies(varies_[node]) > 1 ? 1 : stride;
    steps |= std::min(stage_.width, kWidestAccess / size);
    return static_cast<int>(steps & -steps);
  }

  /// Elements of under 32 bits travel in one integer.
  llvm::Type* packed(ElementType type, int count) {
    if (byte_size(type) < 4) return ir_.getIntNTy(8 * byte_size(type) * count);
    return count == 1 ? type_of(type) : llvm::FixedVectorType::get(type_of(type), count);
  }

  Values load(const Node& node) {
    const Address& address = nest_.addresses[node.value];
    if (address.buffer == kTrip) return {trip_};
    if (address.buffer == kImmediates) return {from_bits(ir_.immediate(address.offset), node.type)};
    const int count = points_per_access(node.value);
    const int size = byte_size(node.type);
    Values values;
    for (int first = 0; first < copies(variation(address, varies_)); first += count) {
      Value* all = ir_.CreateAlignedLoad(packed(node.type, count), pointer(node.value, first),
                                         llvm::Align(int64_t{size} * count));
      for (int i = 0; i < count; ++i) {
        Value* one = all;
        if (size < 4)
          one =
              ir_.CreateTrunc(ir_.CreateLShr(all, int64_t{8} * size * i), ir_.getIntNTy(8 * size));
        if (size >= 4 && count > 1) one = ir_.CreateExtractElement(all, i);
        values.push_back(node.type == ElementType::pred ? ir_.CreateIsNotNull(one) : one);
      }
    }
    return values;
  }

  void store(const Store& store) {
    const ElementType type = types_[store.address];
    const int count = points_per_access(store.address);
    const int size = byte_size(type);
    const llvm::Align align(int64_t{size} * count);
    const int points =
        stage_.adds ? stage_.width : copies(variation(nest_.addresses[store.address], varies_));
    for (int first = 0; first < points; first += count) {
      Value* all = llvm::Constant::getNullValue(packed(type, count));
      for (int i = 0; i < count; ++i) {
        Value* one = value(store.node, first + i);
        if (size < 4) {
          all = ir_.CreateOr(
              ir_.CreateShl(ir_.CreateZExt(one, all->getType()), int64_t{8} * size * i), all);
        } else {
          all = count > 1 ? ir_.CreateInsertElement(all, one, i) : one;
        }
      }
      if (stage_.adds) {
        ir_.CreateAtomicRMW(is_float(type) ? llvm::AtomicRMWInst::FAdd : llvm::AtomicRMWInst::Add,
                            pointer(store.address, first), all, align,
                            llvm::AtomicOrdering::Monotonic);
      } else {
        ir_.CreateAlignedStore(all, pointer(store.address, first), align);
      }
    }
  }

  // Helpers

  void scoped(BlockBuilder::Body body) {
    std::vector<Values> outer = values_;
    body();
    values_ = std::move(outer);
  }
  void when(Value* condition, BlockBuilder::Body body) {
    ir_.when(condition, [&] { scoped(body); });
  }
  Value* both(Value* a, Value* b) { return a == ir_.getTrue() ? b : ir_.CreateAnd(a, b); }
  Value* number(int64_t value) const { return llvm::ConstantInt::getSigned(number_type_, value); }
  Value* times(Value* x, int64_t factor) {
    return factor == 1 ? x
                       : ir_.CreateNSWMul(x, llvm::ConstantInt::getSigned(x->getType(), factor));
  }
  Value* from_bits(Value* bits, ElementType element) {
    llvm::Type* type = type_of(element);
    return ir_.CreateBitCast(ir_.CreateTrunc(bits, ir_.getIntNTy(type->getScalarSizeInBits())),
                             type);
  }
  llvm::Type* type_of(ElementType type) const {
    return codegen::register_type(ir_.getContext(), type);
  }
  llvm::Type* type_of(NodeId id) const { return type_of(nest_.nodes[id].type); }

  BlockBuilder& ir_;
  const Stage& stage_;
  const Nest& nest_;
  Value* trip_;
  std::vector<AxisSet> varies_;
  std::vector<ElementType> types_;  ///< By address.
  llvm::Type* number_type_;
  std::vector<Value*> coordinates_;  ///< The coordinates of the thread's first point.
  std::vector<Values> values_;       ///< Each node's values, or none until it is computed.
  std::vector<Values> totals_;       ///< The accumulators' variables.
  bool totals_differ_ = true;        ///< The thread's points have separate totals.
  int at_once_;                      ///< How many items one block works on at a time.
  Value* lane_ = nullptr;
};

}  // namespace

void emit_stage(BlockBuilder& ir, const Stage& stage, Value* trip) {
  StageEmitter(ir, stage, trip).emit();
}

}  // namespace hlod::cuda
