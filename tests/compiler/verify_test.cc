// The verifiers, shown modules and plans that a faulty phase might leave.

#include <functional>

#include "compiler/ir/canonical.h"
#include "compiler/passes/passes.h"
#include "compiler/pipeline.h"
#include "compiler/plan/planning.h"
#include "compiler/read/read.h"
#include "tests/catch.h"

namespace hlod::testing {
namespace {

/// A loop whose body multiplies its state by a matrix from outside, then a slice and a sum of it.
constexpr char kVerified[] = R"(HloModule m
  sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }
  goes_on {
    t = (s32[], f32[32,32], f32[32,32]) parameter(0)  n = s32[] get-tuple-element(t), index=0
    last = s32[] constant(3)  r = pred[] compare(n, last), direction=LT
  }
  step {
    t = (s32[], f32[32,32], f32[32,32]) parameter(0)  n = s32[] get-tuple-element(t), index=0
    a = f32[32,32] get-tuple-element(t), index=1  w = f32[32,32] get-tuple-element(t), index=2
    one = s32[] constant(1)  next = s32[] add(n, one)
    b = f32[32,32] dot(a, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    c = f32[32,32] dot(b, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    r = (s32[], f32[32,32], f32[32,32]) tuple(next, c, w)
  }
  ENTRY e {
    x = f32[32,32] parameter(0)  i = s32[] parameter(1)  w = f32[32,32] negate(x)
    start = s32[] constant(0)  t = (s32[], f32[32,32], f32[32,32]) tuple(start, x, w)
    done = (s32[], f32[32,32], f32[32,32]) while(t), condition=goes_on, body=step
    y = f32[32,32] get-tuple-element(done), index=1
    rows = f32[4,32] dynamic-slice(y, i, start), dynamic_slice_sizes={4,32}
    zero = f32[] constant(0)  sums = f32[4] reduce(rows, zero), dimensions={1}, to_apply=sum
    z = f32[32,32] dot(y, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    r = (f32[4], f32[32,32]) tuple(sums, z)
  })";

std::string complaint_of(const std::function<void()>& verify) {
  try {
    verify();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

hlo::Instruction& first_of(hlo::Op op, hlo::Module& module) {
  return *std::ranges::find(module.computations.back().instructions, op, &hlo::Instruction::op);
}

TEST_CASE("the verifier rejects a flat module that a pass has broken") {
  using hlo::Module;
  using hlo::Op;
  // clang-format off
  const auto [complaint, damage] = GENERATE(table<std::string, std::function<void(Module&)>>({
      {"the result should be f32[32,32]", [](Module& m) { first_of(Op::negate, m).shape = m.shapes.scalar(ElementType::f32); }},
      {"comes before an operand", [](Module& m) { first_of(Op::negate, m).operands[0] = m.entry().root; }},
      {"leaves no such op", [](Module& m) { first_of(Op::negate, m).op = Op::copy; }},
      {"a tuple of the operands' shapes", [](Module& m) { first_of(Op::while_loop, m).operands.pop_back(); }},
      {"must return (pred[])", [](Module& m) { std::ranges::reverse(first_of(Op::while_loop, m).calls); }},
      {"should be (f32[], f32[]) -> f32[]", [](Module& m) { first_of(Op::reduce, m).calls[0] = first_of(Op::while_loop, m).calls[0]; }},
      {"is not a tuple", [](Module& m) { m.computations.back().root = 0; }},
  }));
  // clang-format on
  Module module = hlo::read_module(kVerified);
  passes::flatten(module);
  REQUIRE(complaint_of([&] { passes::verify(module); }) == "");
  damage(module);
  const std::string found = complaint_of([&] { passes::verify(module); });
  CAPTURE(found, complaint);
  CHECK(found.find(complaint) != std::string::npos);
}

plan::Step& loop_in(plan::Plan& plan) {
  return *std::ranges::find(plan.entry, plan::Step::Kind::loop, &plan::Step::kind);
}

/// The product of the loop's state and the matrix from outside, and the one that follows it.
plan::Step& product_in_loop(plan::Plan& plan, int number) {
  const auto is_product = [&](const plan::Step& step) {
    return plan.kernels[step.kernel].spec.has_matmul();
  };
  return std::ranges::find_if(loop_in(plan).blocks[1], is_product)[number];
}

plan::Buffer& buffer_of(plan::Plan& plan, const plan::Step& step, int argument) {
  return plan.buffers[step.uses[argument].buffer];
}

Nest& sum_of_rows(plan::Plan& plan) {
  for (plan::Kernel& kernel : plan.kernels) {
    if (kernel.nest && !kernel.nest->accumulators.empty()) return *kernel.nest;
  }
  throw std::logic_error("the plan has no reduction");
}

TEST_CASE("the verifier rejects a plan that a stage has broken") {
  using plan::Plan;
  // clang-format off
  const auto [complaint, damage] = GENERATE(table<std::string, std::function<void(Plan&)>>({
      {"before it is written", [](Plan& p) { std::swap(product_in_loop(p, 0), product_in_loop(p, 1)); }},
      {"is not wholly written", [](Plan& p) { sum_of_rows(p).extents[0] = 3; }},
      {"is accessed by step", [](Plan& p) { for (Address& at : sum_of_rows(p).addresses) at.offset += !at.terms.empty(); }},
      {"is accessed by step", [](Plan& p) { for (Node& node : sum_of_rows(p).nodes) node.op = node.op == ScalarOp::minimum ? ScalarOp::add : node.op; }},
      {"is accessed by step", [](Plan& p) { buffer_of(p, product_in_loop(p, 0), 2).bytes -= 4; }},
      {"is read-only", [](Plan& p) { product_in_loop(p, 1).uses[2].buffer = 0; }},
      {"while that still reads it", [](Plan& p) { product_in_loop(p, 1).uses[2] = {product_in_loop(p, 1).uses[0].buffer, true}; }},
      {"which denies it", [](Plan& p) { product_in_loop(p, 0).uses[2].writes = false; }},
      {"which is still needed", [](Plan& p) { buffer_of(p, product_in_loop(p, 0), 2).at = buffer_of(p, product_in_loop(p, 0), 1).at; }},
      {"outside its arena", [](Plan& p) { p.scratch_bytes -= 64; }},
      {"is offered to result 1", [](Plan& p) { p.donations = {{0, 1}}; }},
  }));
  // clang-format on
  compiler::CompileState state{{Level::o2, CpuTarget{Isa::avx2}}, hlo::read_module(kVerified)};
  hlo::canonicalize(state.module);
  compiler::run_pipeline(state, *compiler::make_backend(state.options));
  const auto verify = [&] { plan::verify(state.plan); };
  REQUIRE(complaint_of(verify) == "");
  damage(state.plan);
  const std::string found = complaint_of(verify);
  CAPTURE(found, complaint);
  CHECK(found.find(complaint) != std::string::npos);
}

TEST_CASE("a call that the target cannot run is found") {
  compiler::CompileState state{{Level::eager, CudaTarget{90}}, hlo::read_module(kVerified)};
  hlo::canonicalize(state.module);
  const auto backend = compiler::make_backend(state.options);
  compiler::run_pipeline(state, *backend);
  const auto verify = [&] {
    plan::verify_runnable(state.plan,
                          [&](auto& spec) { return backend->has_library_kernel(spec); });
  };
  REQUIRE(complaint_of(verify) == "");
  // A GPU has no interpreter for the nests that lack code.
  for (plan::Kernel& kernel : state.plan.kernels) kernel.generated = false;
  CHECK_THAT(complaint_of(verify), ContainsSubstring("no way to run"));
}

}  // namespace
}  // namespace hlod::testing
