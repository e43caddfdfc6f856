// The tools that shape rules are written with. A shape rule checks one op's operands, attributes
// and result, as the verifier of an MLIR op does.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/ir/shape_rules/rules.h"

namespace hlod::hlo {

using ElementTypes = std::vector<ElementType>;

/// One instruction, as a shape rule sees it. Each method refuses the module if its check fails. The
/// message quotes the whole instruction, so a rule only has to say what must hold.
struct Check {
  const Module& module;
  const Computation& computation;
  const Instruction& instruction;
  /// Whether the pass `flatten` has run, after which every computation returns a tuple.
  bool is_flat = false;

  [[noreturn]] void fail(std::string_view reason) const;
  void require(bool holds, std::string_view reason) const {
    if (!holds) fail(reason);
  }

  int operands() const { return static_cast<int>(instruction.operands.size()); }
  const Shape& operand(int i) const;
  /// Returns operand `i`, which must be an array with elements of one of `kinds`.
  const Shape& array(int i, rules::Kinds kinds = rules::kAny) const;
  /// Returns the element types of `count` consecutive operands, which must be arrays of equal
  /// dimensions.
  ElementTypes parallel_arrays(int first, int count) const;
  void operand_is(int i, ElementType element, IntSpan dims) const;

  const Shape& result() const { return *instruction.shape; }
  const Shape& result_array() const;
  void result_is(const Shape& shape) const;
  void result_is(ElementType element, IntSpan dims) const;
  void result_is_tuple(const std::vector<ArrayType>& members) const;
  /// The result must be an array if `elements` has one type, and a tuple of arrays if it has
  /// several.
  void results_are(const ElementTypes& elements, IntSpan dims) const;

  int64_t number(Attr attr) const { return instruction.attributes.number(attr); }
  const Ints& list(Attr attr) const { return instruction.attributes.list(attr); }
  const Ints& list(Attr attr, size_t length) const;
  /// Returns an attribute that must be a list of distinct dimension numbers below `rank`.
  const Ints& dimensions(Attr attr, int rank) const;
  /// Returns an attribute that must be a single dimension number below `rank`.
  int dimension(Attr attr, int rank) const;

  const Computation& callee(int i) const { return module.computations[instruction.calls[i]]; }
  void callee_is(int i, const std::vector<const Shape*>& parameters, const Shape& result) const;
  /// Callee `i` must take scalars, and return a scalar or, for several `results`, a tuple of them.
  void scalar_callee_is(int i, const ElementTypes& parameters, const ElementTypes& results) const;
  /// Callee `i` must combine two sets of scalars into one.
  void reducer_is(int i, const ElementTypes& elements) const;
};

bool contains(IntSpan list, int64_t item);

/// Returns the sizes of the dimensions that are in neither `dropped` nor `also_dropped`.
Ints sizes_without(IntSpan dims, IntSpan dropped, IntSpan also_dropped = {});

/// Returns a dimension's size after padding, with `interior` elements between neighbours. The
/// result is negative if negative padding removes more elements than there are.
int64_t padded_size(const Check& check, int64_t size, int64_t low, int64_t high, int64_t interior);

/// Returns the types in which a reduction or scatter combines its first `count` operands. They are
/// the operands' own types, except that a float takes the precision of the callee's parameter.
ElementTypes combined_types(const Check& check, int count);
/// Operand `i` must have these dimensions and this element type. A float may differ in precision.
void operand_converts_to(const Check& check, int i, ElementType element, IntSpan dims);

/// Returns the types in which a reduction works. Its operands are some arrays, followed by an
/// initial value for each.
ElementTypes reduced_types(const Check& check);

}  // namespace hlod::hlo
