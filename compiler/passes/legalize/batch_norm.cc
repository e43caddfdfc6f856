// The three batch-norm ops, expanded into sums and elementwise arithmetic.

#include <bit>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"

namespace hlod::passes {
namespace {

/// Does arithmetic on a batch-norm's operands, in f32 or wider. A per-feature value is broadcast
/// when it is combined with a whole array.
class Norm {
 public:
  Norm(Builder& b, const Instruction& norm)
      : b_(b),
        norm_(norm),
        dims_(b.shape(norm.operands[0]).dims),
        type_(info(b.shape(norm.operands[0]).element).arithmetic),
        feature_(norm.attributes.number(Attr::index)) {}

  Id operand(int number) { return b_.convert(norm_.operands[number], type_); }
  Id plus(Id x, Id y) { return apply(Op::add, x, y); }
  Id minus(Id x, Id y) { return apply(Op::subtract, x, y); }
  Id times(Id x, Id y) { return apply(Op::multiply, x, y); }
  Id sum(Id x) { return b_.sum(x, others()); }

  Id per_element(Id total) {
    return apply(Op::divide, total, number(static_cast<double>(product(picked(dims_, others())))));
  }

  Id inverse_deviation(Id variance) {
    const auto bits = static_cast<uint32_t>(norm_.attributes.number(Attr::epsilon));
    return b_.elementwise(Op::rsqrt, {plus(variance, number(std::bit_cast<float>(bits)))});
  }

  /// This serves inference and training, whose scale and offset are operands 1 and 2.
  Id normalised(Id centred, Id variance) {
    return plus(times(times(centred, inverse_deviation(variance)), operand(1)), operand(2));
  }

  Id results(Ids values) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = b_.convert(values[i], norm_.shape->members[i]->element);
    }
    return b_.tuple(std::move(values));
  }

 private:
  Ints others() const { return other_dims(static_cast<int>(dims_.size()), Ints{feature_}); }
  Id number(double value) { return b_.splat(type_, Ints{dims_[feature_]}, value); }

  Id apply(Op op, Id x, Id y) {
    if (&b_.shape(x) != &b_.shape(y)) y = b_.broadcast(y, dims_, {feature_});
    return b_.elementwise(op, {x, y});
  }

  Builder& b_;
  const Instruction& norm_;
  const Ints& dims_;
  ElementType type_;
  int64_t feature_;
};

}  // namespace

std::optional<Id> expand_batch_norm_inference(Builder& b, const Instruction& norm) {
  Norm n(b, norm);
  const Id centred = n.minus(n.operand(0), n.operand(3));
  return b.convert(n.normalised(centred, n.operand(4)), norm.shape->element);
}

std::optional<Id> expand_batch_norm_training(Builder& b, const Instruction& norm) {
  Norm n(b, norm);
  const Id mean = n.per_element(n.sum(n.operand(0)));
  const Id centred = n.minus(n.operand(0), mean);
  const Id variance = n.per_element(n.sum(n.times(centred, centred)));
  return n.results({n.normalised(centred, variance), mean, variance});
}

std::optional<Id> expand_batch_norm_grad(Builder& b, const Instruction& norm) {
  Norm n(b, norm);
  const Id gradient = n.operand(4);
  const Id inverse = n.inverse_deviation(n.operand(3));
  const Id centred = n.minus(n.operand(0), n.operand(2));
  const Id unit = n.times(centred, inverse);
  const Id for_offset = n.sum(gradient);
  const Id for_scale = n.sum(n.times(gradient, unit));
  const Id off_mean = n.minus(gradient, n.per_element(for_offset));
  const Id direction = n.minus(off_mean, n.times(unit, n.per_element(for_scale)));
  return n.results({n.times(direction, n.times(n.operand(1), inverse)), for_scale, for_offset});
}

}  // namespace hlod::passes
