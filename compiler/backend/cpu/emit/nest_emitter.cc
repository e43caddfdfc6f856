#include "compiler/backend/cpu/emit/nest_emitter.h"

#include <llvm/IR/Module.h>

#include <numeric>

#include "compiler/backend/cpu/emit/nest_values.h"
#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::cpu {
namespace {

using codegen::emit_op;
using llvm::Value;
/// Emits a loop's body. It takes the accumulators' values, and returns their next ones.
using Body = llvm::function_ref<Values(const Values&)>;

/// A run of coordinates along one axis.
struct Span {
  Value* first;
  Value* count;
};

class NestEmitter : NestValues {
 public:
  NestEmitter(llvm::IRBuilderBase& ir, const ParameterizedKernel& kernel, Isa isa,
              const NestArguments& arguments)
      : NestValues(ir, kernel, isa, arguments), folds_(kernel.folds) {
    if (tiling_) transposed_ = transposed_arrays(nest_, layout_.axis, tiling_.across, isa);
  }

  void emit() {
    if (has_one_vector()) {  // What varies along that axis alone can then stay in registers.
      scope_.lanes = static_cast<int>(nest_.extents[layout_.axis]);
      bind(layout_.axis, ir_.getInt64(0));
    }
    compute_what_is_ready();
    if (layout_.unit_axes(nest_).empty()) {
      unit();
    } else if (arguments_.end == ir_.getInt64(1)) {
      enter_unit(arguments_.begin);
    } else {
      loop(arguments_.begin, arguments_.end, 1, {}, [&](Value* number, const Values&) {
        enter_unit(number);
        return Values{};
      });
    }
  }

 private:
  bool has_one_vector() const {
    return layout_.axis != VectorLayout::kScalar && !layout_.along_reduction(nest_) &&
           !layout_.vectors_are_units && !layout_.tiles_are_units(nest_) &&
           layout_.vectors(nest_) == 1;
  }

  // Loops

  /// Emits a loop whose body runs at least once.
  Values loop(Value* begin, Value* end, int64_t step, const Values& initial,
              llvm::function_ref<Values(Value*, const Values&)> body) {
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    llvm::BasicBlock* head = new_block();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    const auto carry = [&](Value* first) {
      llvm::PHINode* phi = ir_.CreatePHI(first->getType(), 2);
      phi->addIncoming(first, before);
      return phi;
    };
    llvm::PHINode* counter = carry(begin);
    Values carried;
    for (Value* first : initial) carried.push_back(carry(first));

    Values next = scoped([&] { return body(counter, carried); });
    Value* following = ir_.CreateAdd(counter, ir_.getInt64(step));
    counter->addIncoming(following, ir_.GetInsertBlock());
    for (size_t i = 0; i < carried.size(); ++i) {
      llvm::cast<llvm::PHINode>(carried[i])->addIncoming(next[i], ir_.GetInsertBlock());
    }
    llvm::BasicBlock* after = new_block();
    ir_.CreateCondBr(ir_.CreateICmpSLT(following, end), head, after);
    ir_.SetInsertPoint(after);
    return next;
  }

  void only_if(Value* condition, llvm::function_ref<void()> body) {
    llvm::BasicBlock* taken = new_block();
    llvm::BasicBlock* after = new_block();
    ir_.CreateCondBr(condition, taken, after);
    ir_.SetInsertPoint(taken);
    scoped([&] {
      body();
      return Values{};
    });
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  /// Runs `body` over an axis. A short last vector gets a copy of the body, with a constant mask.
  Values over(int axis, Values carried, Body body) {
    const int width = axis == layout_.axis ? layout_.width : 1;
    const int64_t whole = nest_.extents[axis] / width * width;
    const auto step = [&](Value* at, int lanes, const Values& accumulators) {
      if (axis == layout_.axis) scope_.lanes = lanes;
      bind(axis, at);
      compute_what_is_ready();
      return body(accumulators);
    };
    if (whole == width) {
      carried = scoped([&] { return step(ir_.getInt64(0), width, carried); });
    } else if (whole > 0) {
      carried = loop(ir_.getInt64(0), ir_.getInt64(whole), width, carried,
                     [&](Value* at, const Values& now) { return step(at, width, now); });
    }
    if (const int rest = static_cast<int>(nest_.extents[axis] - whole); rest > 0) {
      carried = scoped([&] { return step(ir_.getInt64(whole), rest, carried); });
    }
    return carried;
  }

  void enter_unit(Value* number) {
    const std::vector<int> axes = layout_.unit_axes(nest_);
    Value *vector = nullptr, *tile = nullptr;
    for (size_t i = axes.size(); i-- > 0;) {
      const int axis = axes[i];
      Value* digit = number;
      if (i > 0) {
        Value* base = ir_.getInt64(layout_.units_along(nest_, axis));
        number = ir_.CreateUDiv(number, base);
        digit = ir_.CreateSub(digit, ir_.CreateMul(number, base));
      }
      if (axis == layout_.axis) {
        vector = digit;
      } else if (axis == tiling_.across) {
        tile = digit;
      } else {
        bind(axis, digit);
      }
    }
    compute_what_is_ready();
    if (tile) return tile_unit(times(vector, tiling_.lanes), times(tile, tiling_.steps));
    vector ? vector_unit(vector) : unit();
  }

  void unit() {
    if (layout_.axis == VectorLayout::kScalar || layout_.along_reduction(nest_) ||
        has_one_vector()) {
      return point();
    }
    over(layout_.axis, {}, [&](const Values&) {
      point();
      return Values{};
    });
  }

  void vector_unit(Value* vector) {
    const auto with_lanes = [&](int64_t lanes) {
      scoped([&] {
        scope_.lanes = static_cast<int>(lanes);
        bind(layout_.axis, ir_.CreateMul(vector, ir_.getInt64(layout_.width)));
        compute_what_is_ready();
        point();
        return Values{};
      });
    };
    const auto [whole, rest] = std::div(nest_.extents[layout_.axis], int64_t{layout_.width});
    if (rest == 0 || whole == 0) return with_lanes(rest == 0 ? layout_.width : rest);
    llvm::BasicBlock* full = new_block();
    llvm::BasicBlock* last = new_block();
    llvm::BasicBlock* after = new_block();
    ir_.CreateCondBr(ir_.CreateICmpSLT(vector, ir_.getInt64(whole)), full, last);
    for (llvm::BasicBlock* block : {full, last}) {
      ir_.SetInsertPoint(block);
      with_lanes(block == full ? layout_.width : rest);
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
  }

  // Tiles

  /// The coordinates of a tile along an axis. The last tile may be short.
  Span span_of_tile(int axis, Value* first) {
    const int64_t extent = nest_.extents[axis], length = layout_.unit_length(axis);
    if (extent <= length) return {ir_.getInt64(0), ir_.getInt64(extent)};
    if (extent % length == 0) return {first, ir_.getInt64(length)};
    return {first, ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, ir_.getInt64(length),
                                             ir_.CreateSub(ir_.getInt64(extent), first))};
  }

  void tile_unit(Value* first_lane, Value* first_step) {
    const Span lanes = span_of_tile(layout_.axis, first_lane);
    const auto vector = [&](Value* lane, int64_t count) {
      scope_.lanes = static_cast<int>(count);
      bind(layout_.axis, ir_.CreateAdd(lanes.first, lane));
      for (size_t number = 0; number < scope_.in_tiles.size(); ++number) {
        if (Value*& at = scope_.in_tiles[number]) at = moved(number, at, lane);
      }
      prefetch_next_tile();
      compute_what_is_ready();
      point();
    };
    const int64_t extent = nest_.extents[layout_.axis], rest = extent % layout_.width;
    Value* zero = ir_.getInt64(0);
    Value* whole = ir_.CreateAnd(lanes.count, -layout_.width);
    over_tile(lanes, first_step, {}, [&](const Values&) {
      if (extent >= layout_.width) {
        only_if(ir_.CreateICmpNE(whole, zero), [&] {
          loop(zero, whole, layout_.width, {}, [&](Value* lane, const Values&) {
            vector(lane, layout_.width);
            return Values{};
          });
        });
      }
      if (rest > 0) only_if(ir_.CreateICmpNE(whole, lanes.count), [&] { vector(whole, rest); });
      return Values{};
    });
  }

  /// Runs `body` over the last reduced axis, for the vector at hand.
  Values reduce_by_tiles(const Values& accumulators, Body body) {
    const Span lanes{ir_.getInt64(0), ir_.getInt64(scope_.lanes)};
    return loop(
        ir_.getInt64(0), ir_.getInt64(nest_.extents.back()), tiling_.steps, accumulators,
        [&](Value* first, const Values& now) { return over_tile(lanes, first, now, body); });
  }

  /// Transposes one tile of each array, and runs `body` for each of its steps.
  Values over_tile(Span lanes, Value* first_step, const Values& carried, Body body) {
    const Span steps = span_of_tile(tiling_.across, first_step);
    for (const TransposedArray& array : transposed_) transpose_tile(array, lanes, steps);
    return loop(ir_.getInt64(0), steps.count, 1, carried, [&](Value* step, const Values& now) {
      bind(tiling_.across, ir_.CreateAdd(steps.first, step));
      for (size_t number = 0; number < scope_.in_tiles.size(); ++number) {
        const int64_t stride = nest_.addresses[number].strides[tiling_.across] * tiling_.lanes;
        if (Value*& at = scope_.in_tiles[number]) at = moved(number, at, times(step, stride));
      }
      compute_what_is_ready();
      return body(now);
    });
  }

  /// Each element of a row of the array becomes a row of the tile, in the order of memory.
  void transpose_tile(const TransposedArray& array, Span lanes, Span steps) {
    const int lowest = array.addresses.front();
    const Address& address = nest_.addresses[lowest];
    const auto place = [&](int number) { return nest_.addresses[number].offset - address.offset; };
    const int64_t stride = address.strides[layout_.axis], step = address.strides[tiling_.across];
    Value* reach = times(ir_.CreateSub(steps.count, ir_.getInt64(1)), std::abs(step));
    Value* before_first = step < 0 ? reach : ir_.getInt64(0);
    Value* start = ir_.CreateAdd(times(lanes.first, stride), times(steps.first, step));
    Value* from = moved(lowest, locate(lowest).first, ir_.CreateSub(start, before_first));

    auto* row = llvm::FixedVectorType::get(memory_type(lowest), layout_.width);
    const int64_t vectors = tiling_.lanes / layout_.width * std::abs(step) * tiling_.steps;
    Value* tile = stack_slot(ir_, llvm::ArrayType::get(row, vectors));
    Value* columns = ir_.CreateAdd(reach, ir_.getInt64(place(array.addresses.back()) + 1));
    emit_transpose(ir_, array.element_bytes,
                   {tile, ir_.getInt64(tiling_.lanes), from, ir_.getInt64(stride), lanes.count,
                    columns, ir_.getInt64(distance_to_next_tile(address))},
                   arguments_.library);
    for (const int number : array.addresses) {
      Value* first_row = ir_.CreateAdd(before_first, ir_.getInt64(place(number)));
      scope_.in_tiles[number] = moved(number, tile, times(first_row, tiling_.lanes));
    }
  }

  /// It is 0 unless tiles are prefetched.
  int64_t distance_to_next_tile(const Address& address) const {
    if (!tiling_.prefetches) return 0;
    std::vector<int> axes = {tiling_.across};
    if (layout_.tiles_are_units(nest_)) axes = layout_.unit_axes(nest_);
    std::erase_if(axes, [&](int axis) { return layout_.units_along(nest_, axis) == 1; });
    return axes.empty() ? 0 : address.strides[axes.back()] * layout_.unit_length(axes.back());
  }

  /// Prefetches for the arrays that are not transposed. The library does so for the others.
  void prefetch_next_tile() {
    for (size_t number = 0; number < nest_.addresses.size(); ++number) {
      const Address& address = nest_.addresses[number];
      const int64_t stride = address.strides[layout_.axis], ahead = distance_to_next_tile(address);
      if (address.buffer < 0 || leaders_[number] != number || !address.terms.empty() ||
          ahead == 0 || (stride != 1 && stride != 2)) {
        continue;
      }
      const int64_t line = kLineBytes / byte_size(element_types_[number]);
      for (int64_t at = 0; at < scope_.lanes * stride; at += line) {
        prefetch(number, scope_.cursors[number], ahead + at);
      }
    }
  }

  // The work at one point, or vector of points, of the parallel axes

  void point() {
    Values accumulators;
    for (const Accumulator& accumulator : nest_.accumulators) {
      accumulators.push_back(vector_of(accumulator.initial));
    }
    accumulators = reduce(nest_.parallel_axes, accumulators);
    if (layout_.along_reduction(nest_)) {
      for (size_t i = 0; i < accumulators.size(); ++i)
        accumulators[i] = fold_lanes(i, accumulators[i]);
    }
    compute_carried(accumulators, needed_by(nest_, nest_.totals));
    store_all(nest_.totals);
  }

  Values reduce(int axis, const Values& accumulators) {
    if (axis < nest_.axes()) {
      const auto inner = [&](const Values& now) { return reduce(axis + 1, now); };
      return axis == tiling_.across ? reduce_by_tiles(accumulators, inner)
                                    : over(axis, accumulators, inner);
    }
    return scoped([&] {
      std::vector<NodeId> nexts;
      for (const Accumulator& accumulator : nest_.accumulators) nexts.push_back(accumulator.next);
      compute_carried(accumulators, needed_by(nest_, nest_.stores, nexts));
      store_all(nest_.stores);
      const bool has_idle_lanes = layout_.along_reduction(nest_) && scope_.lanes < layout_.width;
      Values after;
      for (size_t i = 0; i < nexts.size(); ++i) {
        Value* next = vector_of(nexts[i]);
        after.push_back(has_idle_lanes
                            ? ir_.CreateSelect(first_lanes(ir_, scope_.lanes, layout_.width), next,
                                               accumulators[i])
                            : next);
      }
      return after;
    });
  }

  Value* fold_lanes(size_t accumulator, Value* lanes) {
    const ElementType type = nest_.nodes[nest_.accumulators[accumulator].node].type;
    for (unsigned half = layout_.width / 2; half > 0; half /= 2) {
      const auto part = [&](unsigned first) {
        if (half == 1) return ir_.CreateExtractElement(lanes, first);
        llvm::SmallVector<int, 32> picks(half);
        std::iota(picks.begin(), picks.end(), first);
        return ir_.CreateShuffleVector(lanes, picks);
      };
      Value* const halves[] = {part(0), part(half)};
      lanes = emit_op(ir_, folds_[accumulator].op, type, type, halves, machine_);
    }
    return lanes;
  }

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(ir_.getContext(), "", ir_.GetInsertBlock()->getParent());
  }

  const std::vector<Fold>& folds_;
  std::vector<TransposedArray> transposed_;
};

}  // namespace

void emit_nest(llvm::IRBuilderBase& ir, const ParameterizedKernel& kernel, Isa isa,
               const NestArguments& arguments) {
  NestEmitter(ir, kernel, isa, arguments).emit();
}

llvm::Function* new_generated_function(llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  llvm::Type* number = llvm::Type::getInt64Ty(context);
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context),
                              {pointer, pointer, number, number, pointer}, false),
      llvm::Function::ExternalLinkage, "kernel", module);
  function->setDoesNotThrow();
  function->addFnAttr("denormal-fp-math", "preserve-sign");
  function->addFnAttr("prefer-vector-width", "512");
  return function;
}

void emit_kernel(llvm::Module& module, const ParameterizedKernel& kernel, Isa isa) {
  llvm::Function* function = new_generated_function(module);
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", function));
  const auto item = [&](llvm::Type* type, int argument, size_t index) {
    return ir.CreateLoad(type, ir.CreateConstGEP1_64(type, function->getArg(argument), index));
  };
  emit_nest(ir, kernel, isa,
            {.buffer = [&](int number) { return item(ir.getPtrTy(), 0, number); },
             .offset = [&](size_t address) { return item(ir.getInt64Ty(), 1, address); },
             .immediates = function->getArg(1),
             .begin = function->getArg(2),
             .end = function->getArg(3),
             .library = function->getArg(4)});
  ir.CreateRetVoid();
}

}  // namespace hlod::cpu
