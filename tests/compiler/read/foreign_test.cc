// Foreign calls mean the same in every format, and their key covers all that a handler can see.

#include <fmt/core.h>

#include <set>

#include "compiler/ir/foreign_call.h"
#include "compiler/read/hlo_proto/writer.h"
#include "compiler/read/hlo_text/printer.h"
#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

using namespace std::string_literals;

/// A typed call of `f` on a matrix, in HLO. `rest` has its further attributes.
std::string hlo_call(std::string_view rest, std::string_view result = "f32[2,3]") {
  return entry(fmt::format(
      "x = f32[2,3] parameter(0)\n"
      "r = {} custom-call(x), custom_call_target=\"f\", api_version=API_VERSION_TYPED_FFI{}",
      result, rest));
}

std::string mlir_call(std::string_view attributes) {
  return fmt::format(
      "func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {{\n"
      "  %r = stablehlo.custom_call @f(%x) {{{}}} : (tensor<2x3xf32>) -> tensor<2x3xf32>\n"
      "  return %r : tensor<2x3xf32>\n}}",
      attributes);
}

std::string with_attribute(std::string_view value) {
  return hlo_call(fmt::format(", backend_config={{a = {}}}", value));
}

void check_survives_writing(const std::string& text) {
  const Module module = read_canonical(text);
  CHECK(digest(write_proto(module)) == canonical_digest(module));
  CHECK(digest(to_text(module)) == canonical_digest(module));
}

TEST_CASE("a foreign call's attributes get the types that XLA gives them") {
  using enum ForeignAttribute::Kind;
  using enum ElementType;
  const auto [text, kind, type, bytes] =
      GENERATE(table<std::string, ForeignAttribute::Kind, ElementType, std::string>({
          {"true", scalar, pred, "\1"},
          {"255 : i8", scalar, s8, "\xff"},
          {"-2 : i16", scalar, s16, "\xfe\xff"},
          {"-2 : si32", scalar, s32, "\xfe\xff\xff\xff"},
          {"7", scalar, s64, "\7\0\0\0\0\0\0\0"s},
          {"76 : ui8", scalar, u8, "L"},
          {"18446744073709551615 : ui64", scalar, u64, std::string(8, '\xff')},
          {"0.1 : f32", scalar, f32, "\xcd\xcc\xcc\x3d"},
          {"-0.0 : f32", scalar, f32, "\0\0\0\x80"s},
          {"0x7FC00001 : f32", scalar, f32, "\1\0\xc0\x7f"s},
          {"0x1 : f64", scalar, f64, "\1\0\0\0\0\0\0\0"s},
          {"1.0e+20", scalar, f64, "\x40\x8c\xb5\x78\x1d\xaf\x15\x44"},
          {R"("a}\22\00\5C")", string, u8, "a}\"\0\\"s},
          {"array<i16: 1, -1>", array, s16, "\1\0\xff\xff"s},
          {"array<f32: 2.0>", array, f32, "\0\0\0\x40"s},
          {"array<i64>", array, s64, ""},
          {"dense<[[1, 2], [3, 4]]> : tensor<2x2xui8>", array, u8, "\1\2\3\4"},
          {"dense<9> : tensor<300xi8>", array, s8, std::string(300, '\t')},
          {"dense<9> : tensor<0xi8>", array, s8, ""},
      }));
  CAPTURE(text);
  const std::string module = with_attribute(text);
  const ForeignAttribute read = foreign_call_of(root(read_module(module))).attributes.at(0);
  CHECK(read.kind == kind);
  CHECK(read.type == type);
  CHECK(read.value == bytes);
  check_survives_writing(module);
  for (const std::string_view form :
       {"mhlo.backend_config = {{a = {}}}", "api_version = 4 : i32, backend_config = {{a = {}}}"}) {
    CHECK(digest(mlir_call(fmt::format(fmt::runtime(form), text))) == digest(module));
  }
}

TEST_CASE("a foreign call's dictionaries are sorted at every depth") {
  const std::string module = with_attribute(R"({z = -3 : i8, "1 b" = {}, y = 200 : ui8})");
  const ForeignCall inner{.attributes =
                              foreign_call_of(root(read_module(module))).attributes.at(0).entries};
  CHECK(inner.attributes.at(0).name == "1 b");
  CHECK(inner.integer("y") == 200);
  CHECK(inner.integer("z") == -3);
  CHECK_FALSE(inner.integer("1 b"));
  check_survives_writing(module);
}

TEST_CASE("all that a handler can see changes the key") {
  const std::string plain = ", operand_layout_constraints={f32[2,3]{1,0}}";
  const std::string untyped = ", api_version=API_VERSION_STATUS_RETURNING_UNIFIED";
  const std::vector<std::string> modules = {
      hlo_call(""),
      hlo_call(R"(, custom_call_target="g\"\001")"),
      hlo_call(", custom_call_has_side_effect=true"),
      hlo_call(", output_to_operand_aliasing={{}: (0, {})}"),
      hlo_call(", operand_layout_constraints={f32[2,3]{0,1}}"),
      hlo_call(plain, "f32[2,3]{0,1}"),
      hlo_call("", "(f32[2,3])"),
      hlo_call(plain + ", api_version=API_VERSION_ORIGINAL"),
      hlo_call(untyped),
      hlo_call(untyped + R"(, backend_config="\000\n\\")"),
      with_attribute("0 : i32"),
      with_attribute("0 : ui32"),
      with_attribute("array<i32: 0>"),
      with_attribute("0.0 : f32"),
      with_attribute("-0.0 : f32"),
      with_attribute("\"\""),
      with_attribute("{}"),
  };
  std::set<std::string> digests;
  for (const std::string& module : modules) {
    CAPTURE(module);
    CHECK(digests.insert(digest(module)).second);
    check_survives_writing(module);
  }
  // A layout counts only where the call fixes it.
  for (const std::string& same :
       {hlo_call(plain), hlo_call("", "f32[2,3]{0,1}"), hlo_call(", backend_config=\"{}\"")}) {
    CHECK(digest(same) == digest(modules[0]));
  }
}

TEST_CASE("StableHLO's layouts, aliases and side effects are HLO's") {
  CHECK(digest(mlir_call(
            "api_version = 4 : i32, backend_config = \"{n = 1}\", has_side_effect = true, "
            "operand_layouts = [dense<[0, 1]> : tensor<2xindex>], "
            "result_layouts = [dense<[0, 1]> : tensor<2xindex>], "
            "output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], "
            "operand_index = 0, operand_tuple_indices = []>]")) ==
        digest(hlo_call(", backend_config={n = 1 : i64}, custom_call_has_side_effect=true, "
                        "operand_layout_constraints={f32[2,3]{0,1}}, "
                        "output_to_operand_aliasing={{}: (0, {})}",
                        "f32[2,3]{0,1}")));
}

TEST_CASE("layouts and aliases count the arrays within tuples, and skip tokens") {
  const std::string module = entry(R"(
    t = token[] after-all()
    x = (s32[], (), (token[], f32[2,3])) parameter(0)
    r = (token[], (u8[1], f32[2,3]{0,1})) custom-call(t, x), custom_call_target="f",
        operand_layout_constraints={token[], (s32[], (), (token[], f32[2,3]{0,1}))},
        output_to_operand_aliasing={{1,1}: (1, {2,1}), {0}: (0, {})})");
  const ForeignCall call = foreign_call_of(root(read_module(module)));
  CHECK(call.operand_layouts == std::vector<Ints>{{}, {0, 1}});
  CHECK(call.result_layouts == call.operand_layouts);
  REQUIRE(call.aliases.size() == 1);
  CHECK((call.aliases[0].operand == 1 && call.aliases[0].result == 1));
  CHECK(call.has_side_effect);
  check_survives_writing(module);
}

TEST_CASE("a handler updates a pinned buffer as it does a tensor") {
  constexpr std::string_view kModule = R"(
      func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {{
        %a = stablehlo.custom_call @Pin(%x) : (tensor<3xf32>) -> {0}
        %b = stablehlo.custom_call @f(%a) {{api_version = 4 : i32, output_operand_aliases = [
            #stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0,
                                            operand_tuple_indices = []>]}} : ({0}) -> {0}
        %c = stablehlo.custom_call @Unpin(%b) : ({0}) -> tensor<3xf32>
        return %c : tensor<3xf32>
      }})";
  const std::string type = GENERATE("memref<3xf32>", "memref<3xf32, 1 : i32>");
  CHECK(
      digest(fmt::format(kModule, type)) ==
      digest(entry("x = f32[3] parameter(0)\n"
                   "r = f32[3] custom-call(x), custom_call_target=\"f\", "
                   "api_version=API_VERSION_TYPED_FFI, output_to_operand_aliasing={{}: (0, {})}")));
}

TEST_CASE("a bad foreign call is refused, with its place") {
  std::string deep = "1";
  for (int i = 0; i < 40; ++i) deep = "{a = " + deep + "}";
  const std::string aliased = ", output_to_operand_aliasing={{}: (0, {})}";
  const std::pair<std::string, std::string> cases[] = {
      {with_attribute("[1, 2]"), "attribute 'a' should be a number, a string"},
      {with_attribute("1.0 : f16"), "attribute 'a' is of f16"},
      {with_attribute("array<i1: true>"), "attribute 'a' is of i1"},
      {with_attribute("dense<0> : tensor<1000000000000xi64>"), "limit of 256 MiB"},
      {with_attribute(deep), "nest deeper"},
      {with_attribute("300 : i8"), "in its backend_config"},
      {hlo_call(", backend_config=\"3\""), "should be a dictionary"},
      {hlo_call(", operand_layout_constraints={}"), "0 operand layouts for 1"},
      {hlo_call(", operand_layout_constraints={f32[2,3]{1,1}}"), "each dimension of f32[2,3] once"},
      {hlo_call(", output_to_operand_aliasing={{}: (1, {})}"), "does not exist"},
      {hlo_call(aliased, "f32[3,2]"), "the shape of the operand"},
      {hlo_call(aliased + ", operand_layout_constraints={f32[2,3]{0,1}}"), "layout of the operand"},
      {hlo_call(", output_to_operand_aliasing={{0}: (0, {}), {1}: (0, {})}",
                "(f32[2,3], f32[2,3])"),
       "only one alias"},
      {hlo_call(", api_version=API_VERSION_ORIGINAL"), "not supported: custom call 'f'"},
      {hlo_call(", custom_call_target=\"CustomSPMDPartitioning\""), "jax.custom_partitioning"},
  };
  for (const auto& [module, reason] : cases) {
    const std::string message = refusal(module);
    CAPTURE(module, message);
    CHECK(message.find(reason) != message.npos);
    CHECK(message.find("'r' (line 4)") != message.npos);
  }
}

}  // namespace
}  // namespace hlod::hlo
