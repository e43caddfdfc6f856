#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/ir/shape_rules/rules.h"

namespace hlod::hlo {

using ElementTypes = std::vector<ElementType>;

/// One instruction, as a shape rule sees it. A refusal quotes the whole instruction with its
/// shapes and attributes, so a rule has only to say what must hold.
struct Check {
  const Module& module;
  const Computation& computation;
  const Instruction& instruction;
  /// The module has been flattened (see passes.h), so every computation returns a tuple.
  bool is_flat = false;

  [[noreturn]] void fail(std::string_view reason) const;
  void require(bool holds, std::string_view reason) const {
    if (!holds) fail(reason);
  }

  int operands() const { return static_cast<int>(instruction.operands.size()); }
  const Shape& operand(int i) const;
  /// An operand that has to be an array, with elements of one of `kinds`.
  const Shape& array(int i, rules::Kinds kinds = rules::kAny) const;
  /// The element types of `count` consecutive operands, which have to be arrays of equal
  /// dimensions.
  ElementTypes parallel_arrays(int first, int count) const;
  void operand_is(int i, ElementType element, IntSpan dims) const;

  const Shape& result() const { return *instruction.shape; }
  const Shape& result_array() const;
  void result_is(const Shape& shape) const;
  void result_is(ElementType element, IntSpan dims) const;
  void result_is_tuple(const std::vector<ArrayType>& members) const;
  /// An array for one type, and a tuple of arrays for several.
  void results_are(const ElementTypes& elements, IntSpan dims) const;

  int64_t number(Attr attr) const { return instruction.attributes.number(attr); }
  const Ints& list(Attr attr) const { return instruction.attributes.list(attr); }
  const Ints& list(Attr attr, size_t length) const;
  /// A list of distinct dimension numbers below `rank`.
  const Ints& dimensions(Attr attr, int rank) const;
  /// Likewise, with exactly one item.
  int dimension(Attr attr, int rank) const;

  const Computation& callee(int i) const { return module.computations[instruction.calls[i]]; }
  void callee_is(int i, const std::vector<const Shape*>& parameters, const Shape& result) const;
  /// The callee takes scalars, and returns a scalar or, for several `results`, a tuple of them.
  void scalar_callee_is(int i, const ElementTypes& parameters, const ElementTypes& results) const;
  /// Callee `i` combines two sets of scalars into one.
  void reducer_is(int i, const ElementTypes& elements) const;
};

bool contains(IntSpan list, int64_t item);

/// The sizes of the dimensions that are in neither `dropped` nor `also_dropped`.
Ints sizes_without(IntSpan dims, IntSpan dropped, IntSpan also_dropped = {});

/// A dimension's size with `interior` elements between its neighbours and padding at both ends.
/// It is negative where negative padding removes more elements than there are.
int64_t padded_size(const Check& check, int64_t size, int64_t low, int64_t high, int64_t interior);

/// The types in which a reduction or scatter of its first `count` operands works. They are the
/// operands' own, except that a float takes the precision of the computation's parameter.
ElementTypes combined_types(const Check& check, int count);
/// Operand `i` has these dimensions, and this element type but for a float's precision.
void operand_converts_to(const Check& check, int i, ElementType element, IntSpan dims);

/// The types in which a reduction works, given some arrays and then an initial value for each.
ElementTypes reduced_types(const Check& check);

}  // namespace hlod::hlo
