#include "compiler/backend/scalar_emitter.h"

#include <llvm/IR/IRBuilder.h>

#include <cmath>

#include "runtime/abi/elementary.h"
#include "support/error.h"

namespace hlod::codegen {
namespace {

using llvm::ConstantFP;
using llvm::ConstantInt;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

llvm::Type* integers_like(const Value* x) {
  llvm::Type* type = x->getType();
  return type->getWithNewType(
      llvm::Type::getIntNTy(type->getContext(), type->getScalarSizeInBits()));
}

/// On a processor without the instruction, the kernel library does not fuse either, so the bits
/// agree.
Value* multiply_add(llvm::IRBuilderBase& ir, Machine machine, Value* a, Value* b, Value* c) {
  if (machine == Machine::basic_x86) return ir.CreateFAdd(ir.CreateFMul(a, b), c);
  return ir.CreateIntrinsic(Intrinsic::fma, {a->getType()}, {a, b, c});
}

/// The `Machine` with which Elementary emits IR in place of computing.
template <class T>
struct Writer {
  using Native = T;

  struct Real {
    llvm::IRBuilderBase* ir;
    Value* value;
    Real operator+(Real b) const { return {ir, ir->CreateFAdd(value, b.value)}; }
    Real operator-(Real b) const { return {ir, ir->CreateFSub(value, b.value)}; }
    Real operator*(Real b) const { return {ir, ir->CreateFMul(value, b.value)}; }
    Real operator/(Real b) const { return {ir, ir->CreateFDiv(value, b.value)}; }
    Value* operator<(Real b) const { return ir->CreateFCmpOLT(value, b.value); }
    Value* operator==(Real b) const { return ir->CreateFCmpOEQ(value, b.value); }
  };
  struct Bits {
    llvm::IRBuilderBase* ir;
    Value* value;
    Bits operator+(Bits b) const { return {ir, ir->CreateAdd(value, b.value)}; }
    Bits operator-(Bits b) const { return {ir, ir->CreateSub(value, b.value)}; }
    Bits operator&(Bits b) const { return {ir, ir->CreateAnd(value, b.value)}; }
    Bits operator^(Bits b) const { return {ir, ir->CreateXor(value, b.value)}; }
    Bits operator<<(Bits b) const { return {ir, ir->CreateShl(value, b.value)}; }
    Bits operator>>(Bits b) const { return {ir, ir->CreateLShr(value, b.value)}; }
  };

  Real real(T number) const { return {ir, ConstantFP::get(reals, number)}; }
  Bits bits(uint64_t number) const { return {ir, ConstantInt::get(integers, number)}; }
  Bits bits_of(Real x) const { return {ir, ir->CreateBitCast(x.value, integers)}; }
  Real from_bits(Bits x) const { return {ir, ir->CreateBitCast(x.value, reals)}; }
  Real select(Value* condition, Real yes, Real no) const {
    return {ir, ir->CreateSelect(condition, yes.value, no.value)};
  }
  Real multiply_add(Real a, Real b, Real c) const {
    return {ir, codegen::multiply_add(*ir, machine, a.value, b.value, c.value)};
  }

  llvm::IRBuilderBase* ir;
  Machine machine;
  llvm::Type* reals;
  llvm::Type* integers;
};

template <class T>
Value* emit_elementary(llvm::IRBuilderBase& ir, Machine machine, ScalarOp op, Value* input) {
  const Elementary math(Writer<T>{&ir, machine, input->getType(), integers_like(input)});
  const typename Writer<T>::Real x{&ir, input};
  switch (op) {
    case ScalarOp::exp: return math.exp(x).value;
    case ScalarOp::expm1: return math.expm1(x).value;
    case ScalarOp::log: return math.log(x).value;
    case ScalarOp::log1p: return math.log1p(x).value;
    case ScalarOp::logistic: return math.logistic(x).value;
    case ScalarOp::tanh: return math.tanh(x).value;
    case ScalarOp::erf: return math.erf(x).value;
    case ScalarOp::sin: return math.sin(x).value;
    case ScalarOp::cos: return math.cos(x).value;
    default: fail(Fault::internal, "no code for scalar op {} on floats", static_cast<int>(op));
  }
}

Value* emit_power(llvm::IRBuilderBase& ir, Machine machine, Value* base, Value* exponent) {
  llvm::Type* wide = base->getType()->getWithNewType(ir.getDoubleTy());
  const Writer<double>::Real x{&ir, ir.CreateFPExt(base, wide)};
  const Elementary math(Writer<double>{&ir, machine, wide, integers_like(x.value)});
  return ir.CreateFPTrunc(math.power_of_singles(x, {&ir, ir.CreateFPExt(exponent, wide)}).value,
                          base->getType());
}

/// Emits a maximum or a minimum. A NaN operand gives a NaN, and +0 is greater than -0. Each select
/// becomes one max or min instruction.
Value* emit_extreme(llvm::IRBuilderBase& ir, Machine machine, bool maximum, Value* a, Value* b) {
  if (machine == Machine::gpu && a->getType()->isFloatTy()) {
    return maximum ? ir.CreateMaximum(a, b) : ir.CreateMinimum(a, b);
  }
  const auto pick = [&](Value* x, Value* y) {
    Value* first = maximum ? ir.CreateFCmpOGT(x, y) : ir.CreateFCmpOLT(x, y);
    return ir.CreateBitCast(ir.CreateSelect(first, x, y), integers_like(x));
  };
  Value* one = pick(a, b);
  Value* other = pick(b, a);
  Value* bits = maximum ? ir.CreateAnd(one, other) : ir.CreateOr(one, other);
  return ir.CreateSelect(ir.CreateFCmpUNO(a, b), ir.CreateFAdd(a, b),
                         ir.CreateBitCast(bits, a->getType()));
}

Value* emit_float(llvm::IRBuilderBase& ir, Machine machine, ScalarOp op, Value* a, Value* b,
                  Value* c) {
  const auto number = [&](double value) { return ConstantFP::get(a->getType(), value); };
  const auto unary = [&](Intrinsic::ID id) { return ir.CreateUnaryIntrinsic(id, a); };
  switch (op) {
    case ScalarOp::abs: return unary(Intrinsic::fabs);
    case ScalarOp::negate: return ir.CreateFNeg(a);
    case ScalarOp::sign: {
      // The product keeps a zero or a NaN, and turns a denormal into the zero that it compares as.
      Value* otherwise = ir.CreateFMul(a, number(0));
      Value* unless_positive =
          ir.CreateSelect(ir.CreateFCmpOLT(a, number(0)), number(-1), otherwise);
      return ir.CreateSelect(ir.CreateFCmpOGT(a, number(0)), number(1), unless_positive);
    }
    case ScalarOp::is_finite: return ir.CreateFCmpOLT(unary(Intrinsic::fabs), number(INFINITY));
    case ScalarOp::floor: return unary(Intrinsic::floor);
    case ScalarOp::ceil: return unary(Intrinsic::ceil);
    case ScalarOp::round_away: return unary(Intrinsic::round);
    case ScalarOp::round_even: return unary(Intrinsic::roundeven);
    case ScalarOp::sqrt: return unary(Intrinsic::sqrt);
    case ScalarOp::rsqrt: return ir.CreateFDiv(number(1), unary(Intrinsic::sqrt));
    case ScalarOp::add: return ir.CreateFAdd(a, b);
    case ScalarOp::subtract: return ir.CreateFSub(a, b);
    case ScalarOp::multiply: return ir.CreateFMul(a, b);
    case ScalarOp::divide: return ir.CreateFDiv(a, b);
    case ScalarOp::maximum: return emit_extreme(ir, machine, true, a, b);
    case ScalarOp::minimum: return emit_extreme(ir, machine, false, a, b);
    case ScalarOp::equal: return ir.CreateFCmpOEQ(a, b);
    case ScalarOp::not_equal: return ir.CreateFCmpUNE(a, b);
    case ScalarOp::less: return ir.CreateFCmpOLT(a, b);
    case ScalarOp::less_equal: return ir.CreateFCmpOLE(a, b);
    case ScalarOp::power: return emit_power(ir, machine, a, b);
    case ScalarOp::multiply_add:
    case ScalarOp::fused_multiply_add: return multiply_add(ir, machine, a, b, c);
    default:
      return a->getType()->getScalarType()->isFloatTy()
                 ? emit_elementary<float>(ir, machine, op, a)
                 : emit_elementary<double>(ir, machine, op, a);
  }
}

/// No x86 divides vectors of integers. A float that holds them exactly gives the exact quotient,
/// since it rounds by less than a quotient's least distance from a whole number.
Value* divide_in_floats(llvm::IRBuilderBase& ir, bool is_signed, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  llvm::Type* wide =
      type->getWithNewType(type->getScalarSizeInBits() <= 16 ? ir.getFloatTy() : ir.getDoubleTy());
  const auto widen = [&](Value* x) {
    return is_signed ? ir.CreateSIToFP(x, wide) : ir.CreateUIToFP(x, wide);
  };
  Value* dividend = widen(a);
  Value* quotient = ir.CreateFDiv(dividend, widen(b));
  return is_signed ? ir.CreateFPToSI(quotient, type) : ir.CreateFPToUI(quotient, type);
}

/// LLVM leaves undefined what HLO defines: division by zero, and the lowest number over -1.
Value* emit_division(llvm::IRBuilderBase& ir, bool quotient, bool is_signed, Value* a, Value* b) {
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* ones = llvm::Constant::getAllOnesValue(a->getType());
  Value* by_zero = ir.CreateICmpEQ(b, zero);
  Value* by_minus_one = is_signed ? ir.CreateICmpEQ(b, ones) : nullptr;
  Value* safe = ir.CreateSelect(is_signed ? ir.CreateOr(by_zero, by_minus_one) : by_zero,
                                ConstantInt::get(a->getType(), 1), b);
  // LLVM multiplies in place of dividing by a constant.
  const bool in_floats = a->getType()->isVectorTy() && a->getType()->getScalarSizeInBits() <= 32 &&
                         !llvm::isa<llvm::Constant>(safe);
  Value* result = in_floats   ? divide_in_floats(ir, is_signed, a, safe)
                  : is_signed ? ir.CreateSDiv(a, safe)
                              : ir.CreateUDiv(a, safe);
  if (!quotient) return ir.CreateSelect(by_zero, a, ir.CreateSub(a, ir.CreateMul(result, safe)));
  if (is_signed) result = ir.CreateSelect(by_minus_one, ir.CreateNeg(a), result);
  return ir.CreateSelect(by_zero, ones, result);
}

Value* emit_integer(llvm::IRBuilderBase& ir, ScalarOp op, bool is_signed, Value* a, Value* b) {
  const auto number = [&](int64_t value) { return ConstantInt::get(a->getType(), value, true); };
  const auto least = [&](Value* x, Value* y) {
    return ir.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, x, y);
  };
  const auto most = [&](Value* x, Value* y) {
    return ir.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, x, y);
  };
  const auto shift_fits = [&] {
    return ir.CreateICmpULT(b, number(a->getType()->getScalarSizeInBits()));
  };
  const auto unless_shifted_out = [&](Value* shifted) {
    Value* fits = shift_fits();
    const auto* known = llvm::dyn_cast<llvm::Constant>(fits);
    return known && known->isAllOnesValue() ? shifted : ir.CreateSelect(fits, shifted, number(0));
  };
  switch (op) {
    case ScalarOp::abs: return is_signed ? most(a, ir.CreateNeg(a)) : a;
    case ScalarOp::negate: return ir.CreateNeg(a);
    case ScalarOp::sign: return least(is_signed ? most(a, number(-1)) : a, number(1));
    case ScalarOp::bit_not: return ir.CreateNot(a);
    case ScalarOp::popcount: return ir.CreateUnaryIntrinsic(Intrinsic::ctpop, a);
    case ScalarOp::count_leading_zeros:
      return ir.CreateBinaryIntrinsic(Intrinsic::ctlz, a, ir.getFalse());
    case ScalarOp::add: return ir.CreateAdd(a, b);
    case ScalarOp::subtract: return ir.CreateSub(a, b);
    case ScalarOp::multiply: return ir.CreateMul(a, b);
    case ScalarOp::divide: return emit_division(ir, true, is_signed, a, b);
    case ScalarOp::remainder: return emit_division(ir, false, is_signed, a, b);
    case ScalarOp::maximum: return most(a, b);
    case ScalarOp::minimum: return least(a, b);
    case ScalarOp::bit_and: return ir.CreateAnd(a, b);
    case ScalarOp::bit_or: return ir.CreateOr(a, b);
    case ScalarOp::bit_xor: return ir.CreateXor(a, b);
    case ScalarOp::shift_left: return unless_shifted_out(ir.CreateShl(a, b));
    case ScalarOp::shift_right_logical: return unless_shifted_out(ir.CreateLShr(a, b));
    case ScalarOp::shift_right_arithmetic:
      return ir.CreateAShr(
          a, ir.CreateSelect(shift_fits(), b, number(a->getType()->getScalarSizeInBits() - 1)));
    case ScalarOp::equal: return ir.CreateICmpEQ(a, b);
    case ScalarOp::not_equal: return ir.CreateICmpNE(a, b);
    case ScalarOp::less: return is_signed ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
    case ScalarOp::less_equal: return is_signed ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    default: fail(Fault::internal, "no code for scalar op {} on integers", static_cast<int>(op));
  }
}

/// Saturates, and takes NaN to 0.
Value* emit_float_to_integer(llvm::IRBuilderBase& ir, Value* x, llvm::Type* to, bool is_signed) {
  const unsigned bits = to->getScalarSizeInBits();
  const double limit = std::ldexp(1, static_cast<int>(is_signed ? bits - 1 : bits));
  const auto lowest = is_signed ? llvm::APInt::getSignedMinValue(bits) : llvm::APInt(bits, 0);
  Value* result = is_signed ? ir.CreateFPToSI(x, to) : ir.CreateFPToUI(x, to);
  result =
      ir.CreateSelect(ir.CreateFCmpOLE(x, ConstantFP::get(x->getType(), is_signed ? -limit : 0)),
                      ConstantInt::get(to, lowest), result);
  result = ir.CreateSelect(ir.CreateFCmpOGE(x, ConstantFP::get(x->getType(), limit)),
                           ConstantInt::get(to, ~lowest), result);
  return ir.CreateSelect(ir.CreateFCmpUNO(x, x), ConstantInt::get(to, 0), result);
}

Value* emit_to_bf16(llvm::IRBuilderBase& ir, Value* x, llvm::Type* to) {
  Value* bits = ir.CreateBitCast(x, integers_like(x));
  Value* half = ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(bits, 16), 1),
                             ConstantInt::get(bits->getType(), 0x7fff));
  Value* rounded = ir.CreateSelect(ir.CreateFCmpUNO(x, x), ir.CreateOr(bits, 0x400000),
                                   ir.CreateAdd(bits, half));
  return ir.CreateTrunc(ir.CreateLShr(rounded, 16), to);
}

Value* emit_convert(llvm::IRBuilderBase& ir, ElementType result, ElementType input, Value* x) {
  using enum ElementType;
  llvm::Type* to = x->getType()->getWithNewType(register_type(ir.getContext(), result));
  llvm::Type* halves = to->getWithNewType(ir.getHalfTy());
  if (input == f16) return ir.CreateFPExt(ir.CreateBitCast(x, halves), to);
  if (result == f16) return ir.CreateBitCast(ir.CreateFPTrunc(x, halves), to);
  if (input == bf16) {
    return ir.CreateBitCast(ir.CreateShl(ir.CreateZExt(x, to->getWithNewType(ir.getInt32Ty())), 16),
                            to);
  }
  if (result == bf16) return emit_to_bf16(ir, x, to);
  if (result == pred) {
    Value* zero = llvm::Constant::getNullValue(x->getType());
    return is_float(input) ? ir.CreateFCmpUNE(x, zero) : ir.CreateICmpNE(x, zero);
  }
  if (is_float(input)) {
    return is_float(result) ? ir.CreateFPCast(x, to)
                            : emit_float_to_integer(ir, x, to, is_signed(result));
  }
  if (is_float(result)) return is_signed(input) ? ir.CreateSIToFP(x, to) : ir.CreateUIToFP(x, to);
  return ir.CreateIntCast(x, to, is_signed(input));
}

}  // namespace

bool can_emit(const Node& node, ElementType input, Machine machine) {
  using enum ScalarOp;
  if (is_complex(node.type) || is_complex(input)) return false;
  switch (node.op) {
    case convert:
      return machine != Machine::basic_x86 ||
             (node.type != ElementType::f16 && input != ElementType::f16);
    case floor:
    case ceil:
    case round_away:
    case round_even:
    case fused_multiply_add: return machine != Machine::basic_x86;
    case remainder: return !is_float(node.type);
    case erf:
    case power: return node.type == ElementType::f32;
    default: return !is_transcendental(node.op) || (node.op >= exp && node.op <= tanh);
  }
}

llvm::Type* register_type(llvm::LLVMContext& context, ElementType type) {
  if (type == ElementType::f32) return llvm::Type::getFloatTy(context);
  if (type == ElementType::f64) return llvm::Type::getDoubleTy(context);
  return llvm::Type::getIntNTy(context, type == ElementType::pred ? 1 : 8 * byte_size(type));
}

Value* emit_op(llvm::IRBuilderBase& ir, ScalarOp op, ElementType result, ElementType input,
               std::span<Value* const> inputs, Machine machine) {
  Value* a = inputs[0];
  Value* b = inputs.size() > 1 ? inputs[1] : nullptr;
  Value* c = inputs.size() > 2 ? inputs[2] : nullptr;
  switch (op) {
    case ScalarOp::convert: return emit_convert(ir, result, input, a);
    case ScalarOp::bitcast:
      return ir.CreateBitCast(a,
                              a->getType()->getWithNewType(register_type(ir.getContext(), result)));
    case ScalarOp::select: return ir.CreateSelect(a, b, c);
    default:
      return is_float(input) ? emit_float(ir, machine, op, a, b, c)
                             : emit_integer(ir, op, is_signed(input), a, b);
  }
}

}  // namespace hlod::codegen
