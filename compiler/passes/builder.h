#pragma once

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

/// A rewrite. `apply` gives the instruction's replacement, or nothing where it does not hold.
struct Rule {
  std::string_view name;
  std::optional<Op> op;  ///< Nothing for a rule that is tried on every op.
  std::optional<Id> (*apply)(Builder&, const Instruction&);
};

/// Makes one computation of a module. Each instruction is offered to the rules, those that rules
/// make too, and equal instructions are made once. So one sweep reaches a fixed point.
/// Whatever the rules, it looks through an element of a tuple and a reshape of a reshape.
class Builder {
 public:
  Builder(hlo::Module& module, std::span<const Rule> rules) : module_(module), rules_(rules) {}

  hlo::Module& module() const { return module_; }
  /// Adding an instruction ends the life of this reference.
  const Instruction& operator[](Id id) const { return computation_[id]; }
  const Shape& shape(Id id) const { return *computation_[id].shape; }
  const Shape* array(ElementType type, IntSpan dims) { return module_.shapes.array(type, dims); }

  /// New instructions take this origin, until the next is set.
  void set_origin(hlo::OriginId origin) { origin_ = origin; }

  /// Makes room for about so many.
  void reserve(size_t instructions);

  Id add(Instruction instruction);
  Id parameter(const Shape* shape);
  Id constant(const Shape* shape, std::string bytes);
  /// `value` in every element. It must be exact in an f64.
  Id splat(ElementType type, IntSpan dims, double value);
  Id tuple(Ids members);
  Id element(Id tuple, int64_t index);

  /// An op whose result has the shape of its last operand.
  Id elementwise(Op op, Ids operands);
  Id convert(Id x, ElementType type);
  Id broadcast(Id x, IntSpan dims, Ints mapped_dims = {});
  Id reshape(Id x, IntSpan dims);
  Id transpose(Id x, Ints permutation);
  Id slice(Id x, Ints starts, Ints limits);
  Id pad(Id x, Id value, Ints low, Ints high, Ints interior);
  Id reduce(Op op, Id x, double initial, Ints dims);
  Id sum(Id x, Ints dims) { return reduce(Op::add, x, 0, std::move(dims)); }
  /// A new computation that applies `op` to two scalars.
  hlo::ComputationId combiner(Op op, ElementType type);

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

/// Builds every computation of a flat module again, under these rules.
void rewrite(hlo::Module& module, std::span<const Rule> rules);

}  // namespace hlod::passes
