// Emits vector loads and stores: contiguous, strided, masked or gathered.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "runtime/abi/isa.h"

namespace hlod::cpu {

/// Where the lanes of one vector lie in memory, and the cheapest way to move them.
struct LaneAccess {
  llvm::Value* first;  ///< A pointer to lane 0, or the number itself for an `index` node.
  int64_t stride = 0;  ///< In elements.
  llvm::Value* offsets = nullptr;  ///< An offset for each lane, from the terms that vary by lane.
  int width = 1;
  int lanes = 1;  ///< How many lanes are in use. The others touch no memory, and read as zero.

  bool is_uniform() const { return stride == 0 && !offsets; }

  /// Each lane's distance from `first`.
  llvm::Value* distances(llvm::IRBuilderBase& ir) const;
  /// A uniform access moves a scalar.
  llvm::Value* load(llvm::IRBuilderBase& ir, llvm::Type* element, Isa isa) const;
  void store(llvm::IRBuilderBase& ir, llvm::Value* value, Isa isa) const;
};

/// A mask that is true in the first `lanes` of `width` lanes.
llvm::Constant* first_lanes(llvm::IRBuilderBase& ir, int lanes, int width);

}  // namespace hlod::cpu
