// A handler expects its arrays as XLA would store them: in the call's layouts, with elements of 1,
// 2 or 4 bits packed into bytes. Here that becomes transposes and shifts around the call, which can
// fuse with their neighbours, or cancel between two calls.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

/// How a handler stores one array.
class ForeignStorage {
 public:
  ForeignStorage(const Shape& shape, const std::vector<Ints>& layouts, size_t number)
      : shape_(shape), bits_(info(shape.element).bits), order_(counting(shape.rank())) {
    if (number < layouts.size() && !layouts[number].empty()) {
      order_.assign(layouts[number].rbegin(), layouts[number].rend());
    }
  }

  bool is_packed() const { return bits_ < 8 && 8 % bits_ == 0 && shape_.elements() > 0; }

  const Shape* stored_shape(Builder& b) const {
    return is_packed() ? b.array(ElementType::u8, Ints{packed_bytes()})
                       : b.array(shape_.element, picked(shape_.dims, order_));
  }

  Id store(Builder& b, Id x) const {
    const Term moved(b, b.transpose(x, order_));
    if (!is_packed()) return moved.id();
    const int64_t count = shape_.elements();
    const Term codes = moved.bitcast(code_type()).to(ElementType::u8).reshape(Ints{count});
    const Term rows =
        codes.pad(0, 0, packed_bytes() * per_byte() - count, b.splat(ElementType::u8, {}, 0))
            .reshape(Ints{packed_bytes(), per_byte()});
    return (rows << shifts(b)).reduce(Op::bit_or, 0, 1).id();
  }

  Id load(Builder& b, Id stored) const {
    Term x(b, stored);
    if (is_packed()) {
      const Term rows = (x.repeat(1, per_byte()) >> shifts(b)) & ((1 << bits_) - 1);
      const Term codes = rows.reshape(Ints{product(rows.dims())}).slice(0, 0, shape_.elements());
      x = codes.to(code_type()).bitcast(shape_.element).reshape(picked(shape_.dims, order_));
    }
    return b.transpose(x.id(), inverse(order_));
  }

 private:
  int64_t per_byte() const { return 8 / bits_; }
  int64_t packed_bytes() const { return (shape_.elements() - 1) / per_byte() + 1; }
  ElementType code_type() const {
    return bits_ == 4 ? ElementType::u4 : bits_ == 2 ? ElementType::u2 : ElementType::u1;
  }
  /// The first element of a byte takes its lowest bits.
  Term shifts(Builder& b) const {
    return Term::iota(b, ElementType::u8, Ints{packed_bytes(), per_byte()}, 1) * bits_;
  }

  const Shape& shape_;
  int bits_;
  Ints order_;  ///< From major to minor.
};

}  // namespace

std::optional<Id> expand_foreign_storage(Builder& b, const Instruction& in) {
  hlo::ForeignCall call = foreign_call_of(in);
  hlo::ForeignCall::Frame own_types{.returns_tuple = in.shape->is_tuple()};
  std::vector<ForeignStorage> operands, results;
  for (const Id operand : in.operands) {
    operands.emplace_back(b.shape(operand), call.operand_layouts, operands.size());
    own_types.operands.push_back(b.shape(operand));
  }
  for (const Shape* result : leaves(in.shape)) {
    results.emplace_back(*result, call.result_layouts, results.size());
    own_types.results.push_back(*result);
  }
  if (call.frame && call.operand_layouts.empty() && call.result_layouts.empty() &&
      std::ranges::none_of(operands, &ForeignStorage::is_packed) &&
      std::ranges::none_of(results, &ForeignStorage::is_packed)) {
    return std::nullopt;
  }
  if (!call.frame) call.frame = std::move(own_types);
  call.operand_layouts = call.result_layouts = {};

  Instruction bare{Op::foreign_call, nullptr, in.operands, to_attributes(call)};
  for (size_t i = 0; i < operands.size(); ++i) {
    bare.operands[i] = operands[i].store(b, in.operands[i]);
  }
  std::vector<const Shape*> shapes;
  for (const ForeignStorage& result : results) shapes.push_back(result.stored_shape(b));
  bare.shape = in.shape->is_array() ? shapes[0] : b.module().shapes.tuple(shapes);
  const Id stored = b.add(std::move(bare));
  return for_each_result(b, *in.shape, [&](size_t i, const Shape&) {
    return results[i].load(b, in.shape->is_array() ? stored : b.element(stored, i));
  });
}

}  // namespace hlod::passes
