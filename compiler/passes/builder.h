#pragma once

// The machinery that passes share. A pass never edits a computation in place: it feeds the
// instructions to a Builder, which applies a table of rules as it makes the new computation.

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "compiler/ir/module.h"
#include "support/hash_index.h"

namespace hlod::passes {

using hlo::Attr;
using hlo::Id;
using hlo::Ids;
using hlo::Instruction;
using hlo::Op;
using hlo::Shape;

class Builder;

/// A local rewrite. `apply` returns the instruction's replacement, or nothing if the rule does not
/// match. The instruction's operands have been rewritten already.
struct Rule {
  std::string_view name;
  std::optional<Op> op;  ///< If it is empty, the rule is tried on every op.
  std::optional<Id> (*apply)(Builder&, const Instruction&);
};

/// Builds one computation of a module. Every instruction that is added is first offered to the
/// rules, including those that rules add, so one sweep reaches a fixed point. Equal instructions
/// are shared, which eliminates common subexpressions.
///
/// Even with no rules, it folds a get-tuple-element of a tuple, and a reshape of a reshape.
class Builder {
 public:
  Builder(hlo::Module& module, std::span<const Rule> rules) : module_(module), rules_(rules) {}

  hlo::Module& module() const { return module_; }
  /// What has been built so far. It has no root yet.
  const hlo::Computation& computation() const { return computation_; }
  /// Adding an instruction invalidates the reference that this returns.
  const Instruction& operator[](Id id) const { return computation_[id]; }
  const Shape& shape(Id id) const { return *computation_[id].shape; }
  const Shape* array(ElementType type, IntSpan dims) { return module_.shapes.array(type, dims); }

  /// New instructions take this origin, until the next is set.
  void set_origin(hlo::OriginId origin) { origin_ = origin; }

  /// Reserves memory for about this many instructions.
  void reserve(size_t instructions);

  Id add(Instruction instruction);
  /// Adds an instruction that is neither rewritten nor shared, as one with a side effect must not
  /// be in a module that is not flat.
  Id add_unshared(Instruction instruction);
  Id parameter(const Shape* shape);
  Id constant(const Shape* shape, std::string bytes);
  /// Returns an array with `value`, rounded to `type`, in every element.
  Id splat(ElementType type, IntSpan dims, double value);
  Id tuple(Ids members);
  Id element(Id tuple, int64_t index);

  /// Adds an op whose result has the shape of its last operand.
  Id elementwise(Op op, Ids operands);
  Id convert(Id x, ElementType type);
  Id broadcast(Id x, IntSpan dims, Ints mapped_dims = {});
  Id reshape(Id x, IntSpan dims);
  Id transpose(Id x, Ints permutation);
  Id slice(Id x, Ints starts, Ints limits);
  Id pad(Id x, Id value, Ints low, Ints high, Ints interior);
  Id reduce(Op op, Id x, double initial, Ints dims);
  Id sum(Id x, Ints dims) { return reduce(Op::add, x, 0, std::move(dims)); }
  /// Adds a computation that applies `op` to two scalars, for use as a reducer. For a reduction of
  /// several arrays, it does so for each.
  hlo::ComputationId combiner(Op op, ElementType type, int arrays = 1);

  /// Appends the computation to the module. `root` is a tuple of arrays.
  hlo::ComputationId finish(Id root);

 private:
  Id intern(Instruction instruction);

  hlo::Module& module_;
  std::span<const Rule> rules_;
  hlo::Computation computation_;
  HashIndex by_hash_;
  hlo::OriginId origin_ = hlo::kNone;
};

/// Rebuilds every computation of a flat module (see passes.h) with these rules.
void rewrite(hlo::Module& module, std::span<const Rule> rules);

/// Adds the new form of an instruction, for a pass that needs to know more than a rule does. It is
/// told where the instruction stood in the old module. The operands and callees are the new ones.
using Rebuild = std::function<Id(Builder&, Instruction, hlo::ComputationId, Id)>;
void rewrite(hlo::Module& module, std::span<const Rule> rules, const Rebuild& rebuild);

}  // namespace hlod::passes
