// Which collectives the partitioner chooses, and which ops it replicates. Every case also checks
// its results. tests/fuzz/shardings.cc covers those far more widely.

#include <fmt/ranges.h>

#include "compiler/ir/groups.h"
#include "tests/catch.h"
#include "tests/partitioned.h"

namespace hlod::testing {
namespace {

/// In `body`, $rows stands for a matrix's sharding by rows over four devices, and so on.
std::string on_four_devices(std::string body) {
  const std::pair<std::string_view, std::string_view> shardings[] = {
      {"$rows", "devices=[4,1]<=[4]"},   {"$columns", "devices=[1,4]<=[4]"},
      {"$blocks", "devices=[2,2]<=[4]"}, {"$mirrored", "devices=[2,2]<=[2,2]T(1,0)"},
      {"$parts", "devices=[4]<=[4]"},    {"$images", "devices=[1,4,1,1]<=[4]"},
      {"$whole", "replicated"},          {"$terms", "unreduced"}};
  for (const auto& [word, text] : shardings) {
    for (size_t at; (at = body.find(word)) != body.npos;)
      body.replace(at, word.size(), fmt::format(", sharding={{{}}}", text));
  }
  return fmt::format(R"(HloModule m
    sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
    less {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }}
    more {{
      s = (s32[], f32[8,8]) parameter(0)  i = s32[] get-tuple-element(s), index=0
      n = s32[] constant(3)  ROOT go = pred[] compare(i, n), direction=LT
    }}
    twice {{
      s = (s32[], f32[8,8]) parameter(0)  i = s32[] get-tuple-element(s), index=0
      x = f32[8,8] get-tuple-element(s), index=1  y = f32[8,8] add(x, x)
      one = s32[] constant(1)  j = s32[] add(i, one)  ROOT next = (s32[], f32[8,8]) tuple(j, y)
    }}
    ENTRY main {{ zero = f32[] constant(0)  start = s32[] constant(0)
      {} }})",
                     body);
}

const compiler::Options kOnFour = {
    .level = Level::o2, .replicas = 4, .partitions = 4, .open_results = {true}};

/// Lists each collective with its result, and then each replicated op with its cost.
std::string communication_of(const std::string& module) {
  const compiler::Compilation compilation(module, kOnFour);
  std::vector<std::string> all;
  for (const hlo::Computation& computation : compilation.module().computations) {
    for (const hlo::Instruction& in : computation.instructions) {
      if (is_collective(in.op))
        all.push_back(fmt::format("{} {}", info(in.op).name, to_string(*in.shape)));
    }
  }
  for (const auto& [op, _, bytes] : compilation.replicated_ops())
    all.push_back(fmt::format("{} adds {}", op, bytes));
  return fmt::format("{}", fmt::join(all, "; "));
}

void check_communication(const std::string& body, const std::string& expected) {
  const std::string module = on_four_devices(body);
  CAPTURE(body);
  CHECK(communication_of(module) == expected);
  CHECK(partitioned_disagreement(module, kOnFour, module) == "");
}

TEST_CASE("resharding takes the cheapest collective") {
  const auto [from, to, expected] = GENERATE(table<std::string, std::string, std::string>({
      {"$whole", "$blocks", ""},
      {"$rows", "$columns", "all-to-all f32[2,4,2]"},
      {"$rows", "$blocks", "all-to-all f32[2,2,4]"},
      {"$blocks", "$mirrored", "collective-permute f32[4,4]"},
      {"$rows", "$whole", "all-gather f32[8,8]"},
      {"$rows", "$terms", "all-gather f32[8,8]; all-reduce f32[8,8]"},
  }));
  check_communication(
      fmt::format(
          "x = f32[8,8] parameter(0){}  y = f32[8,8] copy(x){}  ROOT r = (f32[8,8]) tuple(y)", from,
          to),
      expected);
}

TEST_CASE("a product gathers a factor or sums partial results, whichever moves less") {
  const auto [left, right, result,
              expected] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"[64,8] parameter(0)$rows", "[8,8] parameter(1)", "[64,8]", ""},
      {"[64,8] parameter(0)$rows", "[8,8] parameter(1)$rows", "[64,8]", "all-gather f32[8,8]"},
      {"[8,64] parameter(0)$columns", "[64,8] parameter(1)$rows", "[8,8]", "all-reduce f32[8,8]"},
      {"[8,62] parameter(0)$columns", "[62,8] parameter(1)", "[8,8]", "all-reduce f32[8,8]"},
  }));
  check_communication(fmt::format("a = f32{}  b = f32{}  ROOT c = f32{} dot(a, b), "
                                  "lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}",
                                  left, right, result),
                      expected);
}

TEST_CASE("each kind of op keeps its arrays cut") {
  const auto [body, expected] = GENERATE(table<std::string, std::string>({
      {// A gradient takes its weight's sharding from the update that follows it.
       R"(w = f32[8,8] parameter(0)$rows  x = f32[64,8] parameter(1)$rows
          g = f32[8,8] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
          ROOT r = f32[8,8] subtract(w, g))",
       "reduce-scatter f32[2,8]"},
      {// Narrow partial sums travel wide, and are rounded once.
       R"(x = bf16[64,8] parameter(0)$rows
          ROOT g = bf16[8,8] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0})",
       "all-reduce f32[8,8]"},
      {R"(x = f32[8,6] parameter(0)$rows  y = f32[8,3] parameter(1)$rows
          a = f32[6] reduce(x, zero), dimensions={0}, to_apply=sum
          b = f32[3] reduce(y, zero), dimensions={0}, to_apply=sum
          ROOT r = (f32[6], f32[3]) tuple(a, b))",
       "all-reduce (f32[6], f32[3])"},
      {R"(x = f32[8,8] parameter(0)$rows  z = f32[8,8] broadcast(zero), dimensions={}
          s = (s32[], f32[8,8]) tuple(start, z)  w = (s32[], f32[8,8]) while(s), condition=more, body=twice
          y = f32[8,8] get-tuple-element(w), index=1  ROOT r = f32[8,8] add(x, y))",
       ""},
      {"x = f32[8,6] parameter(0)$rows  ROOT r = f32[2,24] reshape(x)", ""},
      {R"(x = f32[64,40] parameter(0)$rows
          a = f32[3,40] slice(x), slice={[61:64], [0:40]}  b = f32[61,40] slice(x), slice={[0:61], [0:40]}
          ROOT r = f32[64,40] concatenate(a, b), dimensions={0})",
       "collective-permute f32[3,40]"},
      {"x = f32[64,5] parameter(0)$rows  ROOT r = f32[64,5] pad(x, zero), padding=1_-1x0_0",
       "collective-permute f32[1,5]"},
      {R"(x = f32[1,32,5,2] parameter(0)$images  w = f32[3,3,2,4] parameter(1)
          ROOT y = f32[1,32,5,4] convolution(x, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f)",
       "collective-permute f32[1,1,5,2]; collective-permute f32[1,1,5,2]"},
      {R"(t = f32[400,8] parameter(0)$rows  i = s32[6,5] parameter(1)
          e = f32[6,5,8] gather(t, i), offset_dims={2}, collapsed_slice_dims={0}, start_index_map={0},
              index_vector_dim=2, slice_sizes={1,8}
          ROOT r = f32[6,8] reduce(e, zero), dimensions={1}, to_apply=sum)",
       "all-reduce f32[6,8]"},
      {R"(t = f32[8,8] parameter(0)$rows  i = s32[5] parameter(1)  u = f32[5,8] parameter(2)
          ROOT r = f32[8,8] scatter(t, i, u), update_window_dims={1}, inserted_window_dims={0},
              scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum)",
       ""},
      {R"(t = f32[8,8] parameter(0)$rows  i = s32[] parameter(1)  u = f32[1,8] parameter(2)
          ROOT r = f32[8,8] dynamic-update-slice(t, u, i, start))",
       ""},
      {"x = f32[64] parameter(0)$parts  ROOT r = (f32[2], s32[2]) topk(x), k=2",
       "all-gather f32[8]; all-gather s32[8]"},
      {R"(s = u64[2] parameter(0)  x = u32[8,8] parameter(1)$rows
          d = (u64[2], u32[8,8]) rng-bit-generator(s), algorithm=rng_philox
          b = u32[8,8] get-tuple-element(d), index=1  ROOT r = u32[8,8] xor(x, b))",
       ""},
  }));
  check_communication(body, expected);
}

TEST_CASE("an op that needs a cut dimension whole is replicated alone, and named") {
  check_communication(R"(x = f32[4096] parameter(0)$parts  n = f32[4096] abs(x)
      s = f32[4096] sort(n), dimensions={0}, to_apply=less  ROOT r = f32[4096] add(s, x))",
                      "all-gather f32[4096]; sort adds 24576");
}

TEST_CASE("a large weight is gathered again for a later product, rather than kept") {
  std::string body = "h0 = f32[8192,1024] parameter(0)$rows\n";
  for (int i = 0; i < 8; ++i)
    body += fmt::format("w{0} = f32[1024,1024] parameter({1})$rows\n", i, i + 1);
  for (int i = 0; i < 16; ++i) {
    body += fmt::format(
        "h{} = f32[8192,1024] dot(h{}, w{}), lhs_contracting_dims={{1}}, "
        "rhs_contracting_dims={{0}}\n",
        i + 1, i, i < 8 ? i : 15 - i);
  }
  constexpr int64_t kActivations = 8 << 20, kWeight = 4 << 20;
  CHECK(compiler::Compilation(on_four_devices(body), kOnFour).inspect().scratch_bytes <=
        2 * kActivations + 3 * kWeight);
}

}  // namespace
}  // namespace hlod::testing
