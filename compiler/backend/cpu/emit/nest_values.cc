#include "compiler/backend/cpu/emit/nest_values.h"

#include <llvm/Analysis/VectorUtils.h>

namespace hlod::cpu {

using codegen::register_type;
using llvm::Value;

NestValues::NestValues(llvm::IRBuilderBase& ir, const ParameterizedKernel& kernel, Isa isa,
                       const NestArguments& arguments)
    : ir_(ir),
      arguments_(arguments),
      nest_(kernel.nest),
      layout_(kernel.layout),
      tiling_(layout_.tiling),
      leaders_(kernel.bases),
      isa_(isa),
      machine_(codegen::machine_of(isa)),
      element_types_(nest_.addresses.size()),
      varies_(variation(nest_)) {
  for (const Node& node : nest_.nodes) {
    if (node.has_address()) element_types_[node.value] = node.type;
  }
  for (const auto* stores : {&nest_.stores, &nest_.totals}) {
    for (const Store& store : *stores) element_types_[store.address] = nest_.nodes[store.node].type;
  }
  scope_.nodes.resize(nest_.nodes.size());
  scope_.splats.resize(nest_.nodes.size());
  if (tiling_) scope_.in_tiles.resize(nest_.addresses.size());
  for (size_t number = 0; number < nest_.addresses.size(); ++number) start_cursor(number);
}

Values NestValues::scoped(llvm::function_ref<Values()> work) {
  Scope outer = scope_;
  Values result = work();
  scope_ = std::move(outer);
  return result;
}

void NestValues::compute_what_is_ready() {
  for (NodeId id = 0; id < std::ssize(nest_.nodes); ++id) {
    if (!scope_.nodes[id] && (varies_[id] & ~scope_.bound) == 0) scope_.nodes[id] = compute(id);
  }
}

void NestValues::compute_carried(const Values& accumulators, std::span<const NodeId> needed) {
  for (size_t i = 0; i < accumulators.size(); ++i) {
    scope_.nodes[nest_.accumulators[i].node] = accumulators[i];
  }
  for (const NodeId id : needed) {
    if (!scope_.nodes[id]) scope_.nodes[id] = compute(id);
  }
}

Value* NestValues::compute(NodeId id) {
  const Node& node = nest_.nodes[id];
  llvm::Type* type = register_type(ir_.getContext(), node.type);
  switch (node.op) {
    case ScalarOp::constant:
      return ir_.CreateBitCast(ir_.getIntN(type->getScalarSizeInBits(), node.value), type);
    case ScalarOp::load: return load(node.value);
    case ScalarOp::index: return index(node.value, type);
    default: break;
  }
  const bool any_vector =
      std::ranges::any_of(node.used(), [&](NodeId in) { return is_vector(in); });
  Values inputs;
  for (const NodeId in : node.used())
    inputs.push_back(any_vector ? vector_of(in) : scope_.nodes[in]);
  return emit_node(ir_, node, nest_.nodes[node.used().back()].type, inputs, machine_,
                   arguments_.library);
}

bool NestValues::is_vector(NodeId id) const { return scope_.nodes[id]->getType()->isVectorTy(); }

Value* NestValues::vector_of(NodeId id) {
  Value* value = scope_.nodes[id];
  if (layout_.width == 1 || is_vector(id)) return value;
  if (!scope_.splats[id]) {
    const llvm::IRBuilderBase::InsertPointGuard guard(ir_);
    if (auto* made = llvm::dyn_cast<llvm::Instruction>(value)) {
      ir_.SetInsertPoint(made->getParent(), std::next(made->getIterator()));
    }
    scope_.splats[id] = splat(value);
  }
  return scope_.splats[id];
}

void NestValues::start_cursor(size_t number) {
  const Address& address = nest_.addresses[number];
  if (leaders_[number] != number) return scope_.cursors.push_back(nullptr);
  if (address.buffer == kImmediates) {
    return scope_.cursors.push_back(
        ir_.CreateConstGEP1_64(ir_.getInt64Ty(), arguments_.immediates, address.offset));
  }
  Value* offset = arguments_.offset(number);
  if (address.buffer == plan::kNoBuffer) return scope_.cursors.push_back(offset);
  scope_.cursors.push_back(moved(number, arguments_.buffer(address.buffer), offset));
}

void NestValues::bind(int axis, Value* coordinate) {
  scope_.bound |= axis_bit(axis);
  for (size_t number = 0; number < nest_.addresses.size(); ++number) {
    const int64_t stride = nest_.addresses[number].strides[axis];
    if (stride == 0 || leaders_[number] != number) continue;
    scope_.cursors[number] = moved(number, scope_.cursors[number], times(coordinate, stride));
  }
}

LaneAccess NestValues::locate(size_t number) {
  const Address& address = nest_.addresses[number];
  LaneAccess access{
      .first = scope_.cursors[leaders_[number]], .width = layout_.width, .lanes = scope_.lanes};
  if (leaders_[number] != number) {
    access.first = moved(number, access.first, ir_.getInt64(address.offset));
  }
  if (layout_.axis != VectorLayout::kScalar) access.stride = address.strides[layout_.axis];
  for (const auto [node, stride] : address.terms) {
    Value* part = times(scope_.nodes[node], stride);
    if (!is_vector(node)) {
      access.first = moved(number, access.first, part);
    } else {
      access.offsets = access.offsets ? ir_.CreateAdd(access.offsets, part) : part;
    }
  }
  return access;
}

Value* NestValues::index(size_t number, llvm::Type* type) {
  const LaneAccess access = locate(number);
  Value* first = ir_.CreateTrunc(access.first, type);
  if (access.is_uniform()) return first;
  Value* all = splat(first);
  return ir_.CreateAdd(all, ir_.CreateSExtOrTrunc(access.distances(ir_), all->getType()));
}

Value* NestValues::load(size_t number) {
  Value* value = load_from_tile(number);
  if (!value) value = load_from_pair(number);
  if (!value) value = locate(number).load(ir_, memory_type(number), isa_);
  return element_types_[number] == ElementType::pred ? ir_.CreateIsNotNull(value) : value;
}

/// Returns null if the address is not transposed. Idle lanes read whatever the stack holds.
Value* NestValues::load_from_tile(size_t number) {
  if (!tiling_ || !scope_.in_tiles[number]) return nullptr;
  const LaneAccess whole{.first = scope_.in_tiles[number],
                         .stride = 1,
                         .width = layout_.width,
                         .lanes = layout_.width};
  return whole.load(ir_, memory_type(number), isa_);
}

/// Whether two addresses interleave to fill one range, as the two parts of complex numbers do.
bool NestValues::are_pair(size_t low, size_t high) const {
  const Address &a = nest_.addresses[low], &b = nest_.addresses[high];
  return layout_.width > 1 && a.strides[layout_.axis] == 2 && b.offset == a.offset + 1 &&
         leaders_[low] == leaders_[high] && a.terms.empty() && b.terms.empty() &&
         element_types_[low] == element_types_[high] && is_float(element_types_[low]);
}

LaneAccess NestValues::locate_pair(size_t low) {
  return {.first = locate(low).first,
          .stride = 1,
          .width = 2 * layout_.width,
          .lanes = 2 * scope_.lanes};
}

/// Returns null if the address is not one of such a pair.
Value* NestValues::load_from_pair(size_t number) {
  if (layout_.width == 1 || nest_.addresses[number].strides[layout_.axis] != 2) return nullptr;
  for (size_t other = 0; other < nest_.addresses.size(); ++other) {
    const bool is_high = are_pair(other, number);
    if (!is_high && !are_pair(number, other)) continue;
    Value* both = locate_pair(is_high ? other : number).load(ir_, memory_type(number), isa_);
    return ir_.CreateShuffleVector(both, llvm::createStrideMask(is_high, 2, layout_.width));
  }
  return nullptr;
}

void NestValues::store_all(std::span<const Store> stores) {
  for (size_t i = 0; i < stores.size(); ++i) {
    if (i + 1 == stores.size() || !are_pair(stores[i].address, stores[i + 1].address)) {
      store(stores[i]);
      continue;
    }
    const Store &low = stores[i], &high = stores[++i];
    Value* evens = vector_of(low.node);
    Value* both = ir_.CreateShuffleVector(evens, vector_of(high.node),
                                          llvm::createInterleaveMask(layout_.width, 2));
    locate_pair(low.address).store(ir_, both, isa_);
  }
}

void NestValues::store(const Store& store) {
  const LaneAccess access = locate(store.address);
  Value* value = access.is_uniform() ? scope_.nodes[store.node] : vector_of(store.node);
  if (element_types_[store.address] == ElementType::pred) {
    value = ir_.CreateZExt(value, value->getType()->getWithNewBitWidth(8));
  }
  access.store(ir_, value, isa_);
}

void NestValues::prefetch(size_t number, Value* cursor, int64_t elements_ahead) {
  // The numbers ask for a read, into the L2 cache, of data.
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {moved(number, cursor, ir_.getInt64(elements_ahead)), ir_.getInt32(0),
                       ir_.getInt32(2), ir_.getInt32(1)});
}

Value* NestValues::moved(size_t number, Value* cursor, Value* by) {
  return cursor->getType()->isPointerTy() ? ir_.CreateGEP(memory_type(number), cursor, by)
                                          : ir_.CreateAdd(cursor, by);
}

Value* NestValues::times(Value* x, int64_t factor) {
  return factor == 1 ? x : ir_.CreateMul(x, llvm::ConstantInt::getSigned(x->getType(), factor));
}

llvm::Type* NestValues::memory_type(size_t number) {
  const ElementType type = element_types_[number];
  return type == ElementType::pred ? ir_.getInt8Ty() : register_type(ir_.getContext(), type);
}

}  // namespace hlod::cpu
