#pragma once

#include <string>

#include "compiler/read/module_builder.h"

namespace hlod::stablehlo {

using hlo::Attr;
using hlo::Attributes;
using hlo::ComputationId;
using hlo::Id;
using hlo::Ids;
using hlo::Op;
using hlo::Shape;

/// Appends instructions to a computation, all with one origin. It does not check them: the
/// verifier does, once the whole module is read.
class Emitter {
 public:
  Emitter(hlo::ModuleBuilder& builder, hlo::Computation& computation, hlo::OriginId origin)
      : builder_(builder), computation_(computation), origin_(origin) {}

  hlo::ModuleBuilder& builder() const { return builder_; }
  hlo::OriginId origin() const { return origin_; }
  /// Adding an instruction ends the life of this reference.
  hlo::Instruction& instruction(Id id) const { return computation_.instructions[id]; }
  const Shape& shape(Id id) const { return *computation_[id].shape; }
  /// It refuses a tuple or a token.
  const Shape& array_shape(Id id) const;
  const Shape* array(ElementType element, IntSpan dims) { return builder_.array(element, dims); }
  const Shape* tuple_shape(const Ids& members);

  Id add(Op op, const Shape* shape, Ids operands, Attributes attributes = {},
         std::vector<ComputationId> calls = {});
  Id constant(const Shape* shape, std::string elements);
  /// `value` in every element. It must be exact in that type.
  Id splat(ElementType element, IntSpan dims, int value);
  Id tuple(Ids members);
  Id member(Id tuple, size_t index);
  /// Every member of a tuple.
  Ids members(Id tuple);

  /// An elementwise op whose result has the shape of its last operand.
  Id apply(Op op, Ids operands);
  Id compare(Id x, hlo::Direction direction, Id y);
  /// Every `strides`th element from `starts` on, until the result has `dims`.
  Id slice(Id x, Ints starts, IntSpan dims, Ints strides);

  // Each of these returns `x` itself if there is nothing to do.
  Id convert(Id x, ElementType element);
  Id reshape(Id x, IntSpan dims);
  Id transpose(Id x, Ints permutation);
  /// As StableHLO's broadcast_in_dim: dimension i of `x` becomes dimension places[i]. Unlike in
  /// HLO, `places` may be in any order, and a dimension of size 1 may grow.
  Id broadcast(Id x, IntSpan dims, const Ints& places = {});

 private:
  hlo::ModuleBuilder& builder_;
  hlo::Computation& computation_;
  hlo::OriginId origin_;
};

}  // namespace hlod::stablehlo
