// Modules for several partitions, compiled as a framework asks for them.

#include <fmt/ranges.h>

#include "proto/hlox.h"
#include "proto/signature.pb.h"
#include "support/error.h"
#include "tests/catch.h"
#include "tests/partitioned.h"

namespace hlod::testing {
namespace {

compiler::Options on_partitions(int partitions, std::vector<bool> open_results = {}) {
  return {.level = Level::eager,
          .replicas = 0,
          .partitions = partitions,
          .open_results = std::move(open_results)};
}

v1::Signature signature_of(std::string_view module, const compiler::Options& options = {}) {
  v1::Signature signature;
  REQUIRE(signature.ParseFromString(compiler::Compilation(module, options).signature()));
  return signature;
}

void check_like(std::string_view module, const compiler::Options& options, std::string_view plain) {
  CHECK(partitioned_disagreement(module, options, plain) == "");
}

std::string tiles_in(const hlo_proto::Sharding& sharding) {
  return fmt::format("{}", fmt::join(sharding.tiles(), ","));
}

std::string partition_refusal(std::string_view module, const compiler::Options& options) try {
  compiler::Compilation(module, options).signature();
  return "accepted";
} catch (const Error& error) {
  return error.what();
}

constexpr std::string_view kPrelude = R"(HloModule m
  sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
)";

const std::string kShardedJit = std::string(kPrelude) + R"(
  ENTRY main {
    x = f32[8,4] parameter(0), sharding={devices=[2,2]2,0,3,1}
    w = f32[4,4] parameter(1), sharding={devices=[1,2,2]<=[4] last_tile_dim_replicate}
    y = f32[8,4] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    zero = f32[] constant(0)
    total = f32[4] reduce(x, zero), dimensions={0}, to_apply=sum
    doubled = f32[8,4] add(x, x)
    ROOT all = (f32[8,4], f32[4], f32[8,4]) tuple(y, total, doubled),
        sharding={{devices=[4,1]<=[2,2]T(1,0)}, {replicated}, {replicated}}
  })";

TEST_CASE("a sharded program takes and gives each device's tiles") {
  compiler::Options options = on_partitions(4);
  options.level = GENERATE(Level::eager, Level::o2);
  options.replicas = GENERATE(4, 8);
  check_like(kShardedJit, options, kShardedJit);
}

TEST_CASE("an open result is cut as its operands are") {
  const auto [open, expected] = GENERATE(table<std::vector<bool>, std::string>({
      {std::vector<bool>(), "4,1 |  | "},
      {std::vector{false, true, false}, "4,1 | 2,2 | "},
      {std::vector{false, false, true}, "4,1 |  | 2,2"},
      {std::vector{true}, "4,1 | 2,2 | 2,2"},
  }));
  const auto results = signature_of(kShardedJit, on_partitions(4, open)).result_sharding();
  CHECK(fmt::format("{} | {} | {}", tiles_in(results.members(0)), tiles_in(results.members(1)),
                    tiles_in(results.members(2))) == expected);
  check_like(kShardedJit, on_partitions(4, open), kShardedJit);
}

TEST_CASE("the module that a partitioned executable carries has the same key") {
  compiler::Compilation first(kShardedJit, on_partitions(4, {true}));
  const std::string key = first.key();
  const std::string carried = carried_module(read_hlox(first.finish().hlox));
  CHECK(compiler::Compilation(carried, {.level = Level::eager, .replicas = 4}).key() == key);
  CHECK(compiler::Compilation(kShardedJit, on_partitions(4)).key() != key);
}

/// Adds the upper half of x to the lower half.
const std::string kFolded = std::string(kPrelude) + R"(
  ENTRY main {
    x = f32[4,4] parameter(0)
    upper = f32[2,4] slice(x), slice={[0:2], [0:4]}
    lower = f32[2,4] slice(x), slice={[2:4], [0:4]}
    ROOT y = f32[2,4] add(upper, lower)
  })";

/// The same, in a region that is manual along one axis of the mesh, and one inside it for the
/// other.
const std::string kFoldedInRegions = std::string(kPrelude) + R"(
  inner {
    tile = f32[2,2] parameter(0)
    ROOT both = f32[2,2] all-reduce(tile), channel_id=1, replica_groups={{0,2},{1,3}},
        use_global_device_ids=true, to_apply=sum
  }
  outer {
    rows = f32[2,4] parameter(0)
    cut = f32[2,4] custom-call(rows), custom_call_target="Sharding",
        sharding={devices=[1,2,2]<=[2,2]T(1,0) last_tile_dims={manual}}
    tile = f32[2,2] custom-call(cut), custom_call_target="SPMDFullToShardShape", sharding={manual}
    done = f32[2,2] call(tile), to_apply=inner
    ROOT joined = f32[2,4] custom-call(done), custom_call_target="SPMDShardToFullShape",
        sharding={devices=[1,2,2]<=[2,2]T(1,0) last_tile_dims={manual}}
  }
  ENTRY main {
    x = f32[4,4] parameter(0), sharding={devices=[1,4]<=[4]}
    cut = f32[4,4] custom-call(x), custom_call_target="Sharding",
        sharding={devices=[2,1,2]<=[4] last_tile_dim_replicate}
    rows = f32[2,4] custom-call(cut), custom_call_target="SPMDFullToShardShape",
        sharding={devices=[1,1,2,2]<=[4] last_tile_dims={manual, replicated}}
    done = f32[2,4] call(rows), to_apply=outer
    ROOT y = f32[2,4] custom-call(done), custom_call_target="SPMDShardToFullShape",
        sharding={replicated}
  })";

/// The same in StableHLO, with Shardy's ops.
const std::string kFoldedByShardy = R"(
  module @jit_fold attributes {mhlo.num_partitions = 4 : i32} {
    sdy.mesh @mesh = <["x"=2, "y"=2]>
    func.func @main(%x: tensor<4x4xf32> {jax.buffer_donor = true,
                                         sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>})
        -> (tensor<2x4xf32> {mhlo.sharding = "{devices=[1,4]3,2,1,0}"}) {
      %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x", ?}, {"y"}]>]
          out_shardings=[<@mesh, [{?}, {?}]>] manual_axes={"x"} (%rows: tensor<2x4xf32>) {
        %1 = sdy.manual_computation(%rows) in_shardings=[<@mesh, [{}, {"y"}]>]
            out_shardings=[<@mesh, [{}, {"y"}]>] manual_axes={"y"} (%tile: tensor<2x2xf32>) {
          %2 = "stablehlo.all_reduce"(%tile) <{use_global_device_ids,
              channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
              replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>}> ({
          ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            %c = stablehlo.add %a, %b : tensor<f32>
            stablehlo.return %c : tensor<f32>
          }) : (tensor<2x2xf32>) -> tensor<2x2xf32>
          sdy.return %2 : tensor<2x2xf32>
        } : (tensor<2x4xf32>) -> tensor<2x4xf32>
        sdy.return %1 : tensor<2x4xf32>
      } : (tensor<4x4xf32>) -> tensor<2x4xf32>
      sdy.sharding_group %0 group_id=0 : tensor<2x4xf32>
      %3 = sdy.sharding_constraint %0 <@mesh, [{"y"}, {?}]> : tensor<2x4xf32>
      return %3 : tensor<2x4xf32>
    }
  })";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST_CASE("nested manual regions run on each device's tiles") {
  check_like(GENERATE(kFoldedInRegions, kFoldedByShardy), on_partitions(4), kFolded);
}

TEST_CASE("StableHLO gives donations and results' shardings as attributes of its function") {
  const v1::Signature declared = signature_of(kFoldedByShardy, on_partitions(4));
  CHECK(declared.donated_size() == 1);
  CHECK(tiles_in(declared.parameter_shardings(0)) == "2,2");
  CHECK(tiles_in(declared.result_sharding()) == "1,4");

  const std::string open = replaced(kFoldedByShardy, "mhlo.sharding", "comment");
  CHECK(tiles_in(signature_of(open, on_partitions(4)).result_sharding()) == "");
  CHECK(tiles_in(signature_of(open, on_partitions(4, {true})).result_sharding()) == "2,1,2");
}

TEST_CASE("without being asked for partitions, manual regions keep the module's own shapes") {
  const std::string module = GENERATE(
      replaced(kFoldedInRegions, "HloModule m", "HloModule m, num_partitions=4"), kFoldedByShardy);
  const Executable executable = compile(module, on_partitions(0));
  REQUIRE(executable.replicas() == 4);
  const Arrays inputs = sample_inputs(executable.parameters());
  for (const Arrays& results : run_replicas(executable, std::vector(4, inputs))) {
    CHECK(difference(results, reference_results(kFolded, inputs)) == "");
  }
}

TEST_CASE("a sharding that cannot be honoured is refused, by its instruction's name") {
  const auto [from, to, message] = GENERATE(table<std::string, std::string, std::string>({
      {"[1,4]<=[4]", "[1,2]<=[2]",
       "'x' (line 19): it is for 2 devices, but there are 4 partitions"},
      {"[1,4]<=[4]", "[4]<=[4]", "it is of rank 1, but the array is f32[4,4]"},
      {"{devices=[1,4]<=[4]}", "{manual}", "neither tiled nor replicated"},
      {"{devices=[1,4]<=[4]}", "{diagonal}", "expected a kind of sharding"},
      {"{devices=[1,4]<=[4]}", "{{replicated}, {replicated}}", "2 shardings for 1"},
      {"[2,1,2]<=[4] last_tile_dim_replicate", "[1,4]<=[4]",
       "does not cut f32[4,4] into tiles of f32[2,4]"},
  }));
  CAPTURE(to);
  CHECK_THAT(partition_refusal(replaced(kFoldedInRegions, from, to), on_partitions(4)),
             ContainsSubstring(message));
}

TEST_CASE("a signature has the name, tuples, tokens and donations that the key leaves out") {
  constexpr std::string_view kBody = R"(
    ENTRY main {
      t = token[] parameter(0)
      pair = (f32[2,3], (s32[], s8[4])) parameter(1)
      x = f32[5] parameter(2)
      ROOT r = (token[], f32[5]) tuple(t, x)
    })";
  const std::string plain = fmt::format("HloModule a{}", kBody);
  const std::string donating = fmt::format(
      "HloModule b, input_output_alias={{ {{1}}: (2, {{}}, may-alias) }}, "
      "buffer_donor={{ (1, {{1}}) }}{}",
      kBody);
  CHECK(compiler::Compilation(plain, {}).key() == compiler::Compilation(donating, {}).key());
  CHECK(signature_of(plain).donated().empty());

  const v1::Signature signature = signature_of(donating);
  CHECK(signature.name() == "b");
  CHECK(fmt::format("{}", fmt::join(signature.donated(), ",")) == "2,3,4");
  const hlo_proto::Shape& matrix = signature.shape().parameters(1).members(0);
  CHECK(fmt::format("{}", fmt::join(matrix.layout().minor_to_major(), ",")) == "1,0");
  CHECK(signature.shape().result().members(0).element_type() ==
        static_cast<int>(ElementType::token));
  CHECK_FALSE(signature.has_result_sharding());
  CHECK_FALSE(signature.calls_host());
  CHECK(partition_refusal(replaced(donating, "(1, {1})", "(1, {2})"), {}).find("donates") !=
        std::string::npos);
}

/// A chain of `count` ops on an array of `size` elements.
std::string chain(int count, int size, std::string_view op = "negate") {
  std::string text = fmt::format("HloModule m ENTRY main {{ v0 = f32[{}] parameter(0)\n", size);
  for (int i = 0; i < count; ++i)
    text += fmt::format("v{} = f32[{}] {}(v{})\n", i + 1, size, op, i);
  return text + "}";
}

std::string one_op(std::string_view operand, std::string_view op) {
  return fmt::format("HloModule m ENTRY main {{ x = {} parameter(0)  r = {} }}", operand, op);
}

std::string reduction(std::string_view type, int size) {
  return fmt::format(R"(HloModule m
      sum {{ a = {0}[] parameter(0)  b = {0}[] parameter(1)  r = {0}[] add(a, b) }}
      ENTRY main {{
        x = {0}[{1}] parameter(0)  start = {0}[] parameter(1)
        r = {0}[] reduce(x, start), dimensions={{0}}, to_apply=sum
      }})",
                     type, size);
}

TEST_CASE("the level auto is eager for a few cheap ops, and shares that level's key") {
  const auto [module, level] = GENERATE(table<std::string, Level>({
      {chain(24, 8), Level::eager},
      {chain(25, 8), Level::o2},
      {chain(200, 8, "reshape"), Level::eager},
      {chain(1, 8, "lgamma"), Level::o2},
      {chain(1, 1 << 24), Level::o2},
      {chain(1, 1 << 19, "ceil"), Level::o2},
      {chain(2, 1 << 20), Level::eager},
      {chain(3, 1 << 20), Level::o2},
      {reduction("f32", 1 << 20), Level::eager},
      {reduction("f32", 1 << 24), Level::o2},
      {reduction("c64", 100), Level::eager},
      {reduction("c64", 1 << 16), Level::o2},
      {one_op("f32[64,64]", "f32[64,64] transpose(x), dimensions={1,0}"), Level::eager},
      {one_op("f32[999,999]", "f32[999,999] transpose(x), dimensions={1,0}"), Level::o2},
      {one_op("f32[999,999,2]", "f32[999,999,2] transpose(x), dimensions={1,0,2}"), Level::o2},
      {one_op("f32[50,50,256]", "f32[50,50,256] transpose(x), dimensions={1,0,2}"), Level::eager},
      {one_op("f32[999,999]", "f8e5m2[999,999] convert(x)"), Level::o2},
      {R"(HloModule m
          never { x = f32[] parameter(0)  ROOT no = pred[] constant(false) }
          same { ROOT x = f32[] parameter(0) }
          ENTRY main { x = f32[] parameter(0)  y = f32[] while(x), condition=never, body=same })",
       Level::o2},
  }));
  CAPTURE(module);
  const compiler::Compilation chosen(module, {.level = Level::automatic});
  CHECK(name(chosen.options().level) == name(level));
  CHECK(chosen.key() == compiler::Compilation(module, {.level = level}).key());
}

TEST_CASE("the level auto is 2 on a GPU") {
  const compiler::Compilation chosen(chain(1, 8), {Level::automatic, parse_target("cuda:sm_90")});
  CHECK(chosen.options().level == Level::o2);
}

}  // namespace
}  // namespace hlod::testing
