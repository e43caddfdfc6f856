#pragma once

// Applies a scatter's function to its targets and updates.

#include <optional>

#include "runtime/kernels/interpreter/function.h"

namespace hlod::scattering {

/// A function that is one op on the old element and the update, in that order.
struct PlainOp {
  ScalarOp op;
  /// A narrow float is widened for the op, and rounded after it. A sum of complex numbers has the
  /// type of their parts.
  ElementType type;
  int parts = 1;  ///< How many numbers of that type an element has.
};

class Combiner {
 public:
  Combiner(Nest body, Isa isa);

  int arrays() const { return function_.results(); }
  const std::optional<PlainOp>& plain() const { return plain_; }
  bool is_interpreted() const { return !fold_ && !overwrites_; }
  /// `apply` counts in these parts of an element.
  int parts() const { return plain_ ? plain_->parts : 1; }
  int part_bytes() const { return function_.result_moves(0).bytes / parts(); }

  /// Combines runs of updates, which begin at `update`, into their places, one after the other.
  void apply(void* const* targets, void* const* updates, int64_t update,
             const Placement& where) const;

 private:
  void apply_by_runs(void* const* targets, void* const* updates, int64_t update,
                     const Placement& where) const;
  void apply_by_elements(void* const* targets, void* const* updates, int64_t update,
                         const Placement& where) const;

  Function function_;
  std::optional<PlainOp> plain_;
  PlacedFold fold_;  ///< It is null unless the op is plain.
  bool overwrites_;  ///< The function simply returns the update.
};

}  // namespace hlod::scattering
