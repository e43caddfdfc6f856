// Builds one computation of the program that every device runs. It adds to a Builder what a device
// needs in order to work on tiles: its own position, and collectives along axes.
#pragma once

#include <functional>
#include <map>

#include "compiler/passes/spmd/axes.h"
#include "compiler/passes/term.h"

namespace hlod::spmd {

using passes::Attr;
using passes::Builder;
using passes::Id;
using passes::Ids;
using passes::Instruction;
using passes::Op;
using passes::Shape;
using passes::Term;

/// The devices that a collective joins. They differ `along` some axes, and agree on the `fixed`.
struct Group {
  /// Takes the axes `along` out of all that tell apart the devices' tiles.
  static Group among(const Axes& all, const Axes& along) { return {along, without(all, along)}; }

  Axes along, fixed;
};

class Device {
 public:
  Device(hlo::Module& module, const AxisTable& axes) : b(module, {}), axes(axes) {}

  Term term(Id id) { return {b, id}; }
  Term scalar(ElementType type, double value) { return term(b.splat(type, {}, value)); }

  /// Returns `first + step * t` on the devices at position `t` along the axes.
  Term by_position(const Axes& along, int64_t step, int64_t first = 0,
                   ElementType type = ElementType::s64);
  /// Returns an array of `dims` that counts along `dim`, from by_position() on.
  Term indices(IntSpan dims, int64_t dim, const Axes& along, int64_t step, int64_t first = 0);
  /// Replaces the padding of a tile of a dimension of `size` elements.
  Term mask_padding(const Term& x, int64_t dim, const Axes& along, int64_t size, const Term& fill);
  /// Returns `x` on the first device along the axes, and `other` on the rest.
  Term on_first(const Axes& along, const Term& x, const Term& other);

  /// Cuts `dim` short, or pads it, to `size`.
  Term resize(const Term& x, int64_t dim, int64_t size);
  Term dynamic_slice(const Term& x, int64_t dim, const Term& start, int64_t size);
  /// Returns the elements of `dim` at a vector of indices, which are clamped. That is a view, so it
  /// fuses into its users, as a pad or a concatenation does not.
  Term take(const Term& x, int64_t dim, const Term& indices);
  Term dynamic_update(const Term& x, int64_t dim, const Term& start, const Term& update);

  Term all_gather(const Term& x, int64_t dim, const Group& group);
  Term all_reduce(const Term& x, Op fold, const Group& group);
  Term reduce_scatter(const Term& x, int64_t dim, Op fold, const Group& group);
  /// Deals out `split_dim` among the group, and joins what arrives along `joined_dim`.
  Term all_to_all(const Term& x, int64_t split_dim, int64_t joined_dim, const Group& group);
  /// `pairs` has a source and a target for each partition that receives. The others get zeros.
  Term permute(const Term& x, const hlo::Groups& pairs);
  /// The member at position `t` gets the `x` of the one at `source(t)`, if there is such a member.
  Term permute(const Term& x, const Group& group, const std::function<int64_t(int64_t)>& source);
  /// Every partition gets the `x` of the first in its group.
  Term broadcast(const Term& x, const hlo::Groups& groups);

  hlo::ComputationId reducer(Op fold, ElementType type);

  Builder b;
  const AxisTable& axes;

 private:
  Term collective(Op op, const Term& x, IntSpan dims, const hlo::Groups& partitions,
                  hlo::Attributes attributes = {}, std::optional<Op> fold = std::nullopt);
  Ids starts_at(const Term& x, int64_t dim, const Term& start);

  std::map<std::pair<Op, ElementType>, hlo::ComputationId> reducers_;
};

}  // namespace hlod::spmd
