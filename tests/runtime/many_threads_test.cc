// Results do not depend on the number of threads, or on which steps run at once. `make sanitize`
// also runs this under ThreadSanitizer.

#include <fmt/format.h>

#include <future>
#include <latch>
#include <random>

#include "proto/executable.pb.h"
#include "proto/hlox.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/exec/step_graph.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

using Kind = cpu::StepGraph::Kind;
constexpr int kMany = 64;

std::string with_entry(std::string_view body) {
  return fmt::format(R"(HloModule m
    sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
    less {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }}
    more {{
      s = (s32[], f32[256]) parameter(0)  i = s32[] get-tuple-element(s), index=0
      n = s32[] constant(2000)  ROOT go = pred[] compare(i, n), direction=LT
    }}
    step {{
      s = (s32[], f32[256]) parameter(0)  i = s32[] get-tuple-element(s), index=0
      x = f32[256] get-tuple-element(s), index=1  y = f32[256] sine(x)  z = f32[256] add(x, y)
      one = s32[] constant(1)  j = s32[] add(i, one)  ROOT next = (s32[], f32[256]) tuple(j, z)
    }}
    ENTRY main {{ zero = f32[] constant(0)  start = s32[] constant(0)
      {} }})",
                     body);
}

/// Three loops that need nothing of each other, beside a product.
const std::string kIndependent = with_entry(R"(
    a = f32[256] parameter(0)  b = f32[256] parameter(1)  c = f32[256] parameter(2)
    m = f32[300,300] parameter(3)
    sa = (s32[], f32[256]) tuple(start, a)  wa = (s32[], f32[256]) while(sa), condition=more, body=step
    sb = (s32[], f32[256]) tuple(start, b)  wb = (s32[], f32[256]) while(sb), condition=more, body=step
    sc = (s32[], f32[256]) tuple(start, c)  wc = (s32[], f32[256]) while(sc), condition=more, body=step
    ra = f32[256] get-tuple-element(wa), index=1  rb = f32[256] get-tuple-element(wb), index=1
    rc = f32[256] get-tuple-element(wc), index=1  both = f32[256] multiply(rb, a)
    p = f32[300,300] dot(m, m), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT r = (f32[256], f32[256], f32[256], f32[300,300]) tuple(rc, both, ra, p))");

const std::vector<std::string> kSplitting = {
    with_entry(R"(x = f32[2,1500] parameter(0)  w = f32[1500,900] parameter(1)
      ROOT y = f32[2,900] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0})"),
    with_entry("x = f32[600000] parameter(0)  ROOT y = f32[600000] sort(x), dimensions={0}, "
               "to_apply=less"),
    with_entry(R"(x = f32[600000] parameter(0)
      ROOT y = f32[600000] reduce-window(x, zero), window={size=600000 pad=599999_0}, to_apply=sum)"),
    with_entry(
        R"(x = f32[1000,32] parameter(0)  at = f32[40000] parameter(1)  u = f32[40000,32] parameter(2)
      i = s32[40000] convert(at)
      ROOT y = f32[1000,32] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0},
          scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum)"),
    with_entry(R"(x = f32[1,40,40,32] parameter(0)  w = f32[3,3,32,48] parameter(1)
      y = f32[1,40,40,48] convolution(x, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f
      t = f32[1,40,40,48] tanh(y)  ROOT s = f32[48] reduce(t, zero), dimensions={0,1,2}, to_apply=sum)"),
};

/// Their sums round differently in each order.
Arrays inexact_inputs(const Executable& executable) {
  std::mt19937 random(1);
  Arrays inputs;
  for (const ArrayType& type : executable.parameters()) {
    std::vector<float> values(type.elements());
    for (float& value : values) value = static_cast<float>(random() % 1'000'000) / 1000.3F;
    inputs.push_back({type, {reinterpret_cast<const char*>(values.data()), values.size() * 4}});
  }
  return inputs;
}

/// A kernel's units are chosen when it is loaded.
Arrays results_on(int threads, std::string_view hlox, const Arrays& inputs, uint64_t donated = 0) {
  Arrays results;
  with_threads({threads}, [&] { results = run(Executable(std::string(hlox)), inputs, donated); });
  return results;
}

TEST_CASE("64 threads give the bits of one, to several callers at once") {
  const std::string module = GENERATE(from_range(kSplitting), kIndependent);
  CAPTURE(module);
  const Executable executable = compile(module);
  const Arrays inputs = inexact_inputs(executable),
               alone = results_on(1, executable.hlox(), inputs);
  CHECK(difference(results_on(kMany, executable.hlox(), inputs), alone) == "");
  std::vector<std::future<Arrays>> callers;
  for (const uint64_t donated : {0, 5, 15}) {
    callers.push_back(
        std::async(std::launch::async, results_on, kMany, executable.hlox(), inputs, donated));
  }
  for (std::future<Arrays>& caller : callers) CHECK(difference(caller.get(), alone) == "");
}

TEST_CASE("a product with few rows, a sort, a scan and a scatter could all use 16 cores") {
  const std::string module = GENERATE(from_range(kSplitting));
  CAPTURE(module);
  CHECK(compiler::Compilation(module, {}).inspect().parallelism.value().speedups.at(16) > 0.7 * 16);
}

TEST_CASE("independent loops do not wait for each other") {
  const compiler::Parallelism model =
      compiler::Compilation(kIndependent, {}).inspect().parallelism.value();
  CHECK(model.work > 2.9 * model.critical_path);
}

TEST_CASE("steps that leave threads idle run at once, and then the step that waits for them") {
  cpu::StepGraph graph;
  for (const Kind kind : {Kind::narrow, Kind::narrow, Kind::wide}) graph.add(kind, {}, {});
  graph.add(Kind::on_caller, std::vector<uint32_t>{0, 1, 2}, {});
  std::latch together(3);
  std::atomic<int> finished = 0;
  const auto caller = std::this_thread::get_id();
  with_threads({4}, [&] {
    graph.run({}, [&](size_t step) {
      if (step < 3) together.arrive_and_wait();
      if (step < 3 || (finished == 3 && std::this_thread::get_id() == caller)) ++finished;
    });
  });
  CHECK(finished == 4);
}

TEST_CASE("work goes on during an exchange with remote peers, even with one thread") {
  cpu::StepGraph graph;
  graph.add(Kind::exchange, {}, {});
  graph.add(Kind::brief, std::vector<uint32_t>{0}, {});
  graph.add(Kind::wide, {}, {});
  std::latch together(2);
  std::vector<size_t> order;
  with_threads({1}, [&] {
    graph.run({.has_remote_peers = true}, [&](size_t step) {
      if (step != 1) together.arrive_and_wait();
      if (step != 0) order.push_back(step);
    });
  });
  CHECK(order == std::vector<size_t>{2, 1});
}

TEST_CASE("a step's failure reaches the caller, and its successors never run") {
  cpu::StepGraph graph;
  const Kind failing = GENERATE(Kind::narrow, Kind::exchange);
  for (const Kind kind : {failing, Kind::narrow}) graph.add(kind, {}, {});
  graph.add(Kind::brief, std::vector<uint32_t>{0}, {});
  std::atomic<bool> went_on = false;
  const auto run_step = [&](size_t step) {
    if (step == 0) throw std::runtime_error("first");
    went_on = went_on || step == 2;
  };
  CHECK_THROWS_WITH(graph.run({.has_remote_peers = true}, run_step), "first");
  CHECK_FALSE(went_on);
  CHECK_THROWS_WITH(graph.add(Kind::brief, std::vector<uint32_t>{3}, {}),
                    ContainsSubstring("damaged"));
}

}  // namespace
}  // namespace hlod::testing
