#pragma once

#include <llvm/IR/IRBuilder.h>

#include "runtime/abi/isa.h"

namespace hlod::cpu {

/// Where the lanes of one vector lie in memory, and the cheapest way to move them.
struct LaneAccess {
  llvm::Value* first;              ///< A pointer, or for an index a number.
  int64_t stride = 0;              ///< In elements.
  llvm::Value* offsets = nullptr;  ///< Per lane, from terms that differ between lanes.
  int width = 1;
  int lanes = 1;  ///< Those in use. The others are not touched, and read as zero.

  bool is_uniform() const { return stride == 0 && !offsets; }

  /// Each lane's distance from `first`.
  llvm::Value* distances(llvm::IRBuilderBase& ir) const;
  /// A uniform access moves a scalar.
  llvm::Value* load(llvm::IRBuilderBase& ir, llvm::Type* element, Isa isa) const;
  void store(llvm::IRBuilderBase& ir, llvm::Value* value, Isa isa) const;
};

/// True in the first `lanes` of `width`.
llvm::Constant* first_lanes(llvm::IRBuilderBase& ir, int lanes, int width);

}  // namespace hlod::cpu
