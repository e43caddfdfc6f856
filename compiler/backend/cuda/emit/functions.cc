#include "compiler/backend/cuda/emit/functions.h"

#include <llvm/IR/IRBuilder.h>

#include <cfloat>
#include <numbers>

#include "compiler/backend/cuda/emit/block_builder.h"
#include "compiler/backend/scalar_emitter.h"
#include "runtime/abi/elementary.h"

namespace hlod::cuda {
namespace {

using llvm::ConstantFP;
using llvm::Value;
using enum ElementType;

/// 1 / (2 pi), in pieces so short that the product of each with an f32 is exact.
constexpr double kTurnsPerRadian[] = {0x517cc1bp-29,   0xe4e4415p-58,  0x53f84eap-87,
                                      0x1f47d4d3p-116, 0xee06db1p-145, 0x95993c4p-174,
                                      0x72083fcp-203};

bool is_trigonometric(ScalarOp op) { return op >= ScalarOp::sin && op <= ScalarOp::tan; }

Value* emit_unary(BlockBuilder& ir, ScalarOp op, ElementType type, Value* x) {
  if (op == ScalarOp::tan) {
    return ir.CreateFDiv(emit_unary(ir, ScalarOp::sin, type, x),
                         emit_unary(ir, ScalarOp::cos, type, x));
  }
  return codegen::emit_op(ir, op, type, type, {&x, 1}, codegen::Machine::gpu);
}

Value* is_smaller(BlockBuilder& ir, Value* x, double size) {
  return ir.CreateFCmpOLT(ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x),
                          ConstantFP::get(x->getType(), size));
}

/// An angle that is too large for the shared formulas loses its whole turns first, in f64.
Value* emit_trigonometric(BlockBuilder& ir, ScalarOp op, Value* x) {
  Value* result = ir.variable(x->getType());
  ir.CreateStore(emit_unary(ir, op, f32, x), result);
  ir.when(ir.CreateNot(is_smaller(ir, x, kLargestAngle<float>)), [&] {
    const auto number = [&](double value) { return ConstantFP::get(ir.getDoubleTy(), value); };
    const auto fraction = [&](Value* turns) {
      return ir.CreateFSub(turns, emit_unary(ir, ScalarOp::round_even, f64, turns));
    };
    Value* wide = ir.CreateFPExt(x, ir.getDoubleTy());
    Value* turns = number(0);
    for (const double piece : kTurnsPerRadian) {
      turns = fraction(ir.CreateFAdd(turns, fraction(ir.CreateFMul(wide, number(piece)))));
    }
    Value* angle = ir.CreateFMul(turns, number(2 * std::numbers::pi));
    ir.CreateStore(ir.CreateFPTrunc(emit_unary(ir, op, f64, angle), x->getType()), result);
  });
  return ir.CreateLoad(x->getType(), result);
}

}  // namespace

bool has_code(const Node& node, ElementType input) {
  if (is_trigonometric(node.op)) return node.type == f32;
  return codegen::can_emit(node, input, codegen::Machine::gpu);
}

Value* emit_node(BlockBuilder& ir, const Node& node, ElementType input,
                 std::span<Value* const> inputs) {
  Value* x = inputs[0];
  if (is_trigonometric(node.op)) return emit_trigonometric(ir, node.op, x);
  if (node.op == ScalarOp::log && input == f64) {
    // The formula takes a denormal for zero, which a GPU does only in f32.
    x = ir.CreateSelect(is_smaller(ir, x, DBL_MIN), ConstantFP::get(x->getType(), 0), x);
    return emit_unary(ir, node.op, input, x);
  }
  return codegen::emit_op(ir, node.op, node.type, input, inputs, codegen::Machine::gpu);
}

}  // namespace hlod::cuda
