// Emits what happens inside a nest's loops: its addresses, loads, arithmetic and stores.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/backend/cpu/emit/lane_access.h"
#include "compiler/backend/cpu/emit/library_calls.h"
#include "compiler/backend/cpu/emit/nest_emitter.h"

namespace hlod::cpu {

using Values = llvm::SmallVector<llvm::Value*, 4>;

/// The base of the emitter of loops, which tells it each coordinate as a loop binds that.
class NestValues {
 protected:
  using Value = llvm::Value;

  static constexpr int64_t kLineBytes = 64;

  /// What is known at one depth of the loops.
  struct Scope {
    AxisSet bound = 0;
    /// Each node's value, or null until it is computed. It is a vector only if its lanes differ.
    std::vector<Value*> nodes;
    std::vector<Value*> splats;  ///< The scalar nodes, broadcast to vectors.
    /// The value of each base address at this depth, without its terms. It is a pointer, or a
    /// number for an `index` node.
    std::vector<Value*> cursors;
    int lanes = 0;  ///< The lanes in use, which are fewer in a short last vector.
    /// For each address whose tile has been transposed, where its vector is in that tile.
    std::vector<Value*> in_tiles;
  };

  NestValues(llvm::IRBuilderBase& ir, const ParameterizedKernel& kernel, Isa isa,
             const NestArguments& arguments);

  /// Runs `work`, and then forgets what it bound and computed.
  Values scoped(llvm::function_ref<Values()> work);
  void bind(int axis, Value* coordinate);

  /// Each node is computed in the outermost loop that fixes its value.
  void compute_what_is_ready();
  void compute_carried(const Values& accumulators, std::span<const NodeId> needed);
  /// A scalar is broadcast where it is computed, which is outside the loops that use it.
  Value* vector_of(NodeId id);
  void store_all(std::span<const Store> stores);

  // `number` is that of an address.
  LaneAccess locate(size_t number);
  void prefetch(size_t number, Value* cursor, int64_t elements_ahead);
  Value* moved(size_t number, Value* cursor, Value* by);
  llvm::Type* memory_type(size_t number);
  Value* times(Value* x, int64_t factor);

  llvm::IRBuilderBase& ir_;
  const NestArguments& arguments_;
  const Nest& nest_;
  const VectorLayout& layout_;
  const Tiling& tiling_;
  const std::vector<int>& leaders_;
  Isa isa_;
  codegen::Machine machine_;
  std::vector<ElementType> element_types_;  ///< By address.
  Scope scope_;

 private:
  void start_cursor(size_t number);
  Value* compute(NodeId id);
  bool is_vector(NodeId id) const;
  Value* splat(Value* scalar) { return ir_.CreateVectorSplat(layout_.width, scalar); }
  Value* index(size_t number, llvm::Type* type);
  Value* load(size_t number);
  Value* load_from_tile(size_t number);
  Value* load_from_pair(size_t number);
  bool are_pair(size_t low, size_t high) const;
  LaneAccess locate_pair(size_t low);
  void store(const Store& store);

  std::vector<AxisSet> varies_;
};

}  // namespace hlod::cpu
