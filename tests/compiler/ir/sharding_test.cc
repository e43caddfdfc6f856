#include "compiler/ir/sharding.h"

#include <fmt/ranges.h>

#include "compiler/passes/spmd/annotations.h"
#include "compiler/read/hlo_proto/annotation_fields.h"
#include "proto/hlo.pb.h"
#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

std::string annotated(std::string_view annotation, int partitions) {
  return fmt::format(
      "HloModule m, frontend_attributes={{xla.sdy.meshes={{"
      R"(grid = #sdy.mesh<["x"=2, "y"=2]>, line = #sdy.mesh<["i"=4], device_ids=[3, 1, 2, 0]>, )"
      "last = #sdy.mesh<[], device_ids=[3]>}}}}, num_partitions={}\n"
      "ENTRY main {{ x = f32[4,4] parameter(0){} }}",
      partitions, annotation);
}

/// The tiles and their holders, or else the kind.
std::string summary(const Sharding& sharding) {
  constexpr std::string_view kKinds[] = {"unknown",    "replicated", "",          "manual",
                                         "one device", "unreduced",  "unreadable"};
  if (sharding.kind != Sharding::Kind::on_mesh) {
    return std::string(kKinds[static_cast<int>(sharding.kind)]);
  }
  if (!sharding.unreduced.empty()) return "unreduced";
  spmd::AxisTable axes(4);
  const spmd::Annotation read = spmd::read_annotation(axes, sharding, {{ElementType::f32, {4, 4}}});
  const Tiling tiling = tiling_of(axes, read.placement);
  return fmt::format("[{}] {}", fmt::join(tiling.tiles, ","), fmt::join(tiling.members, ""));
}

std::string summary_of(std::string_view annotation) {
  const Module module = read_module(annotated(annotation, 4));
  return summary(module.shardings.at(root(module).sharding).at(0));
}

TEST_CASE("XLA's shardings say who holds each tile") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"{devices=[2,2]0,1,2,3}", "[2,2] 0123"},
      {"{devices=[4,1]3,1,2,0 metadata={op_name=\"a\"}}", "[4,1] 3120"},
      {"{devices=[2,2]<=[2,2]T(1,0)}", "[2,2] 0213"},
      {"{devices=[2,1,2]<=[4] last_tile_dim_replicate}", "[2,1] 0213"},
      {"{devices=[2,1,2]1,0,3,2 last_tile_dim_replicate}", "[2,1] 0213"},
      {"{devices=[1,2,2]<=[2,2]T(1,0) last_tile_dims={manual}}", "[1,2] 0123"},
      {"{devices=[1,1,2,2]<=[4] last_tile_dims={manual, replicated}}", "[] "},
      {"{devices=[2,1,2]<=[4] last_tile_dims={unreduced}}", "unreduced"},
      {"{replicated}", "replicated"},
      {"{manual}", "manual"},
      {"{maximal device=2}", "one device"},
      {"{unknown shard_as 1}", "unknown"},
      {"{devices=[2,2]0,1,2,2}", "unreadable"},
      {"{devices=[0,2]<=[4]}", "unreadable"},
      {"{devices=[4294967296,4294967296]<=[4]}", "unreadable"},
      {"{diagonal}", "unreadable"},
  }));
  CAPTURE(text);
  CHECK(summary_of(", sharding=" + text) == expected);
}

TEST_CASE("Shardy's shardings in HLO say the same by the axes of a mesh") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {R"(<@grid, [{\"x\"}, {\"y\", ?}]>)", "[2,2] 0123"},
      {R"(<@grid, [{\"y\", \"x\"}, {}]>)", "[4,1] 0213"},
      {R"(<@grid, [{\"x\"}, {?}], replicated={\"y\"}>)", "[2,1] 0213"},
      {R"(<@line, [{}, {\"i\"}]>)", "[1,4] 3120"},
      {R"(<@line, [{\"i\":(2)2}, {\"i\":(1)2}]>)", "[2,2] 3210"},
      {R"(<mesh<[\"a\"=4]>, [{\"a\"}, {}]>)", "[4,1] 0123"},
      {R"(<@grid, [{}, {}], unreduced={\"y\"}>)", "unreduced"},
      {R"(<@last, []>)", "one device"},
      {R"(<@grid, [{\"z\"}, {}]>)", "unreadable"},
      {R"(<@line, [{\"i\"}, {\"i\"}]>)", "unreadable"},
      {R"(<@nowhere, [{}, {}]>)", "unreadable"},
  }));
  CAPTURE(text);
  CHECK(summary_of(fmt::format(", sharding={{replicated}}, "
                               "frontend_attributes={{xla.sdy.sharding=\"#sdy.sharding{}\"}}",
                               text)) == expected);
}

TEST_CASE("a proto's sharding means what the same text does") {
  hlo_proto::Sharding tuple;
  tuple.set_kind(hlo_proto::Sharding::TUPLE);
  tuple.add_members();
  hlo_proto::Sharding& tiled = *tuple.add_members();
  tiled.set_kind(hlo_proto::Sharding::TILED);
  for (const int count : {1, 2, 2}) tiled.add_tiles(count);
  for (const int size : {2, 2}) tiled.add_iota_dims(size);
  for (const int dim : {1, 0}) tiled.add_iota_order(dim);
  tiled.set_last_dim_replicates(true);

  const Shardings read = read_shardings(tuple.SerializeAsString());
  REQUIRE(read.size() == 2);
  CHECK(summary(read[0]) == "replicated");
  CHECK(summary(read[1]) ==
        summary_of(", sharding={devices=[1,2,2]<=[2,2]T(1,0) last_tile_dim_replicate}"));
}

TEST_CASE("with one partition, shardings are not read and change no key") {
  const std::string sharded = annotated(", sharding={devices=[2,2]<=[4]}", 1);
  CHECK(read_module(sharded).shardings.empty());
  CHECK(digest(sharded) == digest(annotated("", 1)));
}

TEST_CASE("a library call has one call stack, on which no function has the module's name") {
  const auto [name, second_line, expected] = GENERATE(table<std::string, int, bool>({
      {"jit_mean", 7, true},
      {"jit_mean", 8, false},
      {"jit_step", 7, false},
      {"mean", 7, false},
  }));
  const auto at = [](int line) {
    return fmt::format(R"(loc("op"(callsite("Model.step"("a.py":{}:1) at "main"("a.py":20:1)))))",
                       line);
  };
  const std::string module = fmt::format(
      "module @{} {{ func.func @main(%x: tensor<f32>) -> tensor<f32> {{\n"
      "%0 = stablehlo.abs %x : tensor<f32> {}\n"
      "%1 = stablehlo.negate %0 : tensor<f32> {}\n"
      "return %1 : tensor<f32> }} }}",
      name, at(7), at(second_line));
  CAPTURE(module);
  CHECK(read_module(module).is_library_call == expected);
}

}  // namespace
}  // namespace hlod::hlo
