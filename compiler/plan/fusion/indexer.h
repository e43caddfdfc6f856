// Index arithmetic. A view, such as a broadcast, transpose or slice, moves no data inside a nest:
// it only changes the address that a load reads.
#pragma once

#include <map>
#include <optional>

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::plan {

/// The axes of a nest, as the factors of each dimension that it runs over. A dimension starts as
/// one axis, and is split where a reshape needs that to keep addresses linear.
class IterationSpace {
 public:
  explicit IterationSpace(IntSpan dims);

  Ints extents() const;
  /// How many axes the first `dims` dimensions have.
  int axes_of_first(int dims) const;
  const Ints& factors(int dim) const { return factors_[dim]; }
  void split(int axis, int64_t inner_extent);

 private:
  std::vector<Ints> factors_;
};

Address operator+(Address a, const Address& b);
Address operator*(Address a, int64_t factor);

using Coordinates = std::vector<Address>;

/// Follows element numbers through views. An element number is an element's row-major position in
/// its array. It is held as an Address, which is a linear function of the axes and of values that
/// are computed at run time. A reshape leaves it as it is, and other views take it apart into
/// coordinates.
class Indexer {
 public:
  Indexer(const IterationSpace& space, NestBuilder& builder);

  Address constant(int64_t value) const { return {0, value, Ints(extents_.size())}; }
  /// The coordinates along `count` of the space's dimensions.
  Coordinates coordinates(int first, int count) const;
  /// A value of any integer type, clamped to [0, largest].
  Address clamped(NodeId value, int64_t largest);

  Address flatten(const Coordinates& coordinates, IntSpan dims) const;
  /// Never fails. Where the coordinates are not linear in the axes, they are found by division at
  /// run time.
  Coordinates unflatten(const Address& number, IntSpan dims);

  /// Where a broadcast, transpose, slice or reverse finds an element in its operand.
  Address through_view(const hlo::Instruction& view, const hlo::Shape& operand,
                       const Address& number);

  /// Splits an axis of `space` if that would have saved a division, and returns whether it did. The
  /// caller must then build the nest again.
  bool refine(IterationSpace& space) const;

 private:
  std::optional<Coordinates> unflatten_linearly(const Address& number, IntSpan dims);
  Address term(NodeId node, int64_t largest);

  const IterationSpace& space_;
  Ints extents_;
  NestBuilder& builder_;
  std::map<NodeId, int64_t> largest_;
  std::optional<std::pair<int, int64_t>> wanted_split_;
};

/// Whether the op is a view that needs no run-time value.
bool is_static_view(hlo::Op op);

/// An array, described by strides over the memory of `source`.
struct StridedView {
  hlo::Id source;
  int64_t offset;
  Ints strides;

  /// Whether each `count` elements along `dim` are neighbours that begin at a multiple of `count`.
  bool lies_in_words(int64_t dim, int64_t count) const;
};

/// Looks through static views for as long as strides can express them.
StridedView as_strided(const hlo::Computation& computation, hlo::Id id);

}  // namespace hlod::plan
