// Tests the reader of MLIR text by itself, without the importer that follows it.

#include "compiler/read/mlir/text/reader.h"
#include "support/error.h"
#include "tests/catch.h"
#include "tests/compiler/read/mlir_printer.h"

namespace hlod::mlir {
namespace {

struct Pair {
  std::string first, second;
};

std::string printed(const std::string& text) {
  Context context;
  return ModulePrinter(context).print(read_text(text, context));
}

/// Returns why the text is refused, or nothing if it is read.
std::string refusal(const std::string& text) {
  Context context;
  try {
    read_text(text, context);
  } catch (const Error& error) {
    REQUIRE(error.fault() == Fault::refused);
    return error.what();
  }
  return "";
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

/// Puts ops on line 3 of a function. V, M, S and P are a vector, a matrix, a scalar and a
/// predicate.
std::string in_function(const std::string& ops) {
  return "!V = tensor<4xf32> !M = tensor<4x4xf32> !S = tensor<f32> !P = tensor<i1>\n"
         "func.func @f(%v: !V, %w: !V, %m: !M, %s: !S, %p: !P) {\n" +
         ops + "\n}";
}

// clang-format off
const Pair kPrettyAndGeneric[] = {
    {"stablehlo.add %v, %w : !V", R"("stablehlo.add"(%v, %w) : (!V, !V) -> !V)"},
    {"mhlo.add %v, %w : !V", R"("mhlo.add"(%v, %w) : (!V, !V) -> !V)"},
    {"stablehlo.convert %p : (!P) -> !S", R"("stablehlo.convert"(%p) : (!P) -> (!S))"},
    {"stablehlo.select %p, %v, %w : !P, !V", R"("stablehlo.select"(%p, %v, %w) : (!P, !V, !V) -> !V)"},
    {"stablehlo.complex %s, %s : tensor<complex<f32>>", R"("stablehlo.complex"(%s, %s) : (!S, !S) -> tensor<complex<f32>>)"},
    {"stablehlo.tuple %v, %s : tuple<!V, !S>", R"("stablehlo.tuple"(%v, %s) : (!V, !S) -> tuple<!V, !S>)"},
    {"stablehlo.optimization_barrier %v, %s : !V, !S", R"("stablehlo.optimization_barrier"(%v, %s) : (!V, !S) -> (!V, !S))"},
    {"stablehlo.constant dense<1.0> : !V", R"("stablehlo.constant"() <{value = dense<[1., 1., 1., 1.]> : !V}> : () -> !V)"},
    {"stablehlo.concatenate %v, %w, dim = 1 : (!V, !V) -> !M", R"("stablehlo.concatenate"(%v, %w) {dimension = 1 : i64} : (!V, !V) -> !M)"},
    {"stablehlo.compare GT, %s, %s, TOTALORDER : (!S, !S) -> !P",
     R"("stablehlo.compare"(%s, %s) {comparison_direction = #stablehlo<comparison_direction GT>,
         compare_type = #stablehlo<comparison_type TOTALORDER>} : (!S, !S) -> !P)"},
    {"stablehlo.slice %m [0:4:2, 1:3] : (!M) -> !V",
     R"("stablehlo.slice"(%m) {start_indices = array<i64: 0, 1>, limit_indices = array<i64: 4, 3>,
         strides = array<i64: 2, 1>} : (!M) -> !V)"},
    {"stablehlo.reduce_precision %v, format = e5m10 : !V",
     R"("stablehlo.reduce_precision"(%v) {exponent_bits = 5 : i32, mantissa_bits = 10 : i32} : (!V) -> !V)"},
    {R"(stablehlo.custom_call @"a.b"(%v) {call_target_name = "c"} : (!V) -> ())",
     R"("stablehlo.custom_call"(%v) {call_target_name = "c"} : (!V) -> ())"},
    {"stablehlo.dot_general %m, %m, batching_dims = [0] x [1], contracting_dims = [1] x [0], "
     "algorithm = <accumulation_type = f32> : (!M, !M) -> !V",
     R"("stablehlo.dot_general"(%m, %m) {dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0],
         rhs_batching_dimensions = [1], lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>,
         algorithm = #stablehlo.dot_algorithm<accumulation_type = f32>} : (!M, !M) -> !V)"},
    {"stablehlo.convolution(%m, %m) dim_numbers = [b, 1, 0, f]x[0, 1, o, i]->[f, b, 0, 1], "
     "window = {stride = [2, 1], pad = [[0, 1], [-2, 3]], reverse = [false, 1]} : (!M, !M) -> !M",
     R"("stablehlo.convolution"(%m, %m) {dimension_numbers = #stablehlo.conv<raw input_feature_dimension = 3,
         input_spatial_dimensions = [2, 1], kernel_input_feature_dimension = 3, kernel_output_feature_dimension = 2,
         kernel_spatial_dimensions = [0, 1], output_batch_dimension = 1, output_spatial_dimensions = [2, 3]>,
         window_strides = array<i64: 2, 1>, padding = dense<[[0, 1], [-2, 3]]> : tensor<2x2xi64>,
         window_reversal = array<i1: false, true>} : (!M, !M) -> !M)"},
    {"stablehlo.reduce(%m init: %s) applies stablehlo.add across dimensions = [1] : (!M, !S) -> !V",
     R"("stablehlo.reduce"(%m, %s) ({ ^bb0(%a: !S, %b: !S):
         %c = stablehlo.add %a, %b : !S
         stablehlo.return %c : !S }) {dimensions = array<i64: 1>} : (!M, !S) -> !V)"},
    {R"(stablehlo.reduce(%v init: %s), (%w init: %p) across dimensions = [0] : (!V, !V, !S, !P) -> (!S, !P)
         reducer(%a: !S, %c: !S) (%b: !P, %d: !P) { stablehlo.return %c, %b : !S, !P })",
     R"("stablehlo.reduce"(%v, %w, %s, %p) ({ ^bb0(%a: !S, %b: !P, %c: !S, %d: !P):
         stablehlo.return %c, %b : !S, !P }) {dimensions = array<i64: 0>} : (!V, !V, !S, !P) -> (!S, !P))"},
    {R"(%r:2 = stablehlo.while(%a = %s, %b = %p) : !S, !P attributes {note}
         cond { stablehlo.return %b : !P } do { stablehlo.return %a, %p : !S, !P }
         return %r#1, %r : !P, !S)",
     R"(%x, %y = "stablehlo.while"(%s, %p) ({ ^c(%a: !S, %b: !P): stablehlo.return %b : !P },
         { ^d(%a: !S, %b: !P): stablehlo.return %a, %p : !S, !P }) {note = true} : (!S, !P) -> (!S, !P)
         "func.return"(%y, %x) : (!P, !S) -> ())"},
    {"call @g(%v) : (!V) -> !S", R"("func.call"(%v) {callee = @g} : (!V) -> !S)"},
    {"func.func private @g(%a: !S, %b: !P {k = 1}) -> (!S {j}) { return %a : !S }",
     R"("func.func"() <{sym_name = "g", sym_visibility = "private", function_type = (!S, !P) -> !S,
         arg_attrs = [{}, {k = 1}], res_attrs = [{j}]}> ({ ^bb0(%a: !S, %b: !P): return %a : !S }) : () -> ())"},
    {"chlo.zeta %v, %w : !V, !V -> !V", R"("chlo.zeta"(%v, %w) : (!V, !V) -> !V)"},
    {"chlo.top_k(%m, k = 2) : !M -> (!V, !S)", R"("chlo.top_k"(%m) {k = 2} : (!M) -> (!V, !S))"},
    {R"(sdy.mesh @g = <["x"=2]>)", R"("sdy.mesh"() {sym_name = "g", mesh = #sdy.mesh<["x"=2]>} : () -> ())"},
    {R"(sdy.manual_computation(%v) in_shardings=[<@g, [{"x"}]>] out_shardings=[] manual_axes={"x"}
         (%a: !S) { sdy.return } : (!V) -> ())",
     R"("sdy.manual_computation"(%v) <{in_shardings = #sdy.sharding_per_value<[<@g, [{"x"}]>]>,
         manual_axes = #sdy<manual_axes{"x"}>}> ({ ^bb0(%a: !S): "sdy.return"() : () -> () }) : (!V) -> ())"},
};

const Pair kAttributes[] = {
    {"255 : i8", "-1"},
    {"255 : ui8", "255"},
    {"1 : i1", "true"},
    {"0.1 : f32", "0.10000000149011612f"},
    {"0xFF800000 : f32", "-inff"},
    {R"("a\"\\\n\41")", "'a\"\\\nA'"},
    {"array<i32: -1, 0x10>", "[-1, 16]"},
    {"array<f32: 1.0, 0x7FC00001>", "f32[2] 3f800000 7fc00001"},
    {"dense<[[1, -2], [255, 4]]> : tensor<2x2xi8>", "i8[2,2] 01 fe ff 04"},
    {"dense<[-8, 7]> : tensor<2xi4>", "i4[2] 08 07"},
    {"dense<[-9223372036854775808, 1]> : tensor<2xi64>", "i64[2] 8000000000000000 0000000000000001"},
    {"dense<[true, false, 1]> : tensor<3xi1>", "i1[3] 01 00 01"},
    {"dense<> : tensor<0x3xf32>", "f32[0,3]"},
    {"dense<(1.0, -0.0)> : tensor<9xcomplex<f32>>", "complex<f32>[9] 800000003f800000"},
    {"dense<[1.401300e-45, 0x7F800001]> : tensor<2xf32>", "f32[2] 00000001 7f800001"},
    {"dense<4.940660e-324> : tensor<f64>", "f64[] 0000000000000001"},
    // Both values are halfway between two of the type's, and go to the even one.
    {"dense<[1.0625, 1.1875]> : tensor<2xf8E4M3FN>", "f8E4M3FN[2] 38 3a"},
    {R"(dense<"0x803F00c0"> : tensor<2xbf16>)", "bf16[2] 3f80 c000"},
    {R"(dense<"0x0100"> : tensor<5xui16>)", "ui16[5] 0001"},
    {R"(dense<"0x010001"> : tensor<3xi1>)", "i1[3] 01 00 01"},
    {R"(dense<"0x0501"> : tensor<9xi1>)", "i1[9] 01 00 01 00 00 00 00 00 01"},
    {"dense<1> : tensor<i128>", "opaque(a constant of type tensor<i128>)"},
    {"dense<(1, 2)> : tensor<complex<index>>", "opaque(a constant of type tensor<complex<index>>)"},
    {"tensor<?x4x!quant.uniform<i8:f32, 0.5>, #stablehlo.bounds<8, ?>>", "!quant.uniform[-1,4]"},
    {R"([#some.thing<a -> ">", [b]>, affine_map<(d) -> (d)>])", "[opaque(#some.thing), opaque(affine_map)]"},
    {"#stablehlo.channel_handle<handle = 3, type = 1>", "channel_handle{channel_id=3, channel_type=1}"},
    {R"(#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>)", "sdy.axis{name='x', pre_size=1, size=2}"},
    {R"(#sdy.sharding<mesh<["x"=4], device_ids=[1, 0]>, [{"x":(2)2, ?}p1], replicated={"y"}>)",
     "sdy.sharding{dimensions=[sdy.dimension_sharding{axes=[sdy.axis{name='x', pre_size=2, size=2}], "
     "is_closed=false, priority=1}], mesh=sdy.mesh{axes=[sdy.mesh_axis{name='x', size=4}], "
     "device_ids=[1, 0]}, replicated=[sdy.axis{name='y'}]}"},
};

/// Each wrong op, and how its refusal goes on after "line 3, column ".
const Pair kMistakes[] = {
    {"stablehlo.add %v %w : !V", "18: expected ',', but found '%w : !V'"},
    {"stablehlo.add %v, %x : !V", "19: the value '%x' is not defined"},
    {"stablehlo.add %v, %s : !V", "19: '%s' is used as tensor<4xf32>, but was defined as tensor<f32>"},
    {"stablehlo.add %v, %v#1 : !V", "19: '%v' has no result #1"},
    {"%v = stablehlo.abs %w : !V", "1: the value '%v' is defined twice"},
    {"%x = stablehlo.abs %x : !V", "20: the value '%x' is not defined"},
    {"%x:2 = stablehlo.abs %w : !V", "1: 'stablehlo.abs' has 1 result, but is assigned to 2"},
    {"stablehlo.reshape %v : () -> !V", "1: 'stablehlo.reshape' has 1 operand, but its type lists 0"},
    {R"("a.b"() ({ %x = stablehlo.abs %w : !V }) : () -> () return %x : !V)", "60: the value '%x' is not defined"},
    {"func.func @g() { return %v : !V }", "25: the value '%v' is not defined"},
    {"%x = tensor.dim %v : !V", "6: hlod does not know the op 'tensor.dim'"},
    {"return ^bb1:", "8: this starts a second block"},
    {"return %v : !W", "13: the alias '!W' is not defined"},
    {"return %v : tensor<4xq32>", "22: expected a dimension or an element type, but found 'q32>'"},
    {"return loc(#gone)", "12: the location '#gone' is never defined"},
    {"return {a, a}", "8: this dictionary has 'a' twice"},
    {R"(return {a = "\q"})", "14: expected one of the escapes"},
    {R"(return {a = "b})", "13: this string has no closing quote"},
    {"return {a = #stablehlo.gather<offset_dim = [1]>}", "31: 'offset_dim' is not a field of a gather"},
    {"return {a = #stablehlo.conv<[b, 1, f]x[0, i, o]->[b, 0, f]>}", "29: expected the labels b, f"},
    {"stablehlo.constant dense<256> : tensor<ui8>", "26: '256' is not a value of type ui8"},
    {"stablehlo.constant dense<-1> : tensor<ui8>", "26: '-1' is not a value of type ui8"},
    {"stablehlo.constant dense<1.5> : tensor<i32>", "26: '1.5' is not a value of type i32"},
    {"stablehlo.constant dense<[1, 2]> : tensor<1xi8>", "26: this list has more than the 1 items"},
    {"stablehlo.constant dense<[1]> : tensor<99999999999999xi8>", "26: this list has fewer than"},
    {R"(stablehlo.constant dense<"0x0000"> : !V)", "26: this constant has 2 bytes"},
    {R"(stablehlo.constant dense<"0x0000000g"> : !S)", "26: expected a string of 0x"},
    {"stablehlo.constant dense_resource<__elided__> : !V", "35: the text leaves out the elements"},
};
// clang-format on

const std::string kAnnotated = R"(// A comment.
#x = loc("x")
module @m attributes {replicas = 1 : i32} {
  func.func @main(%a: tensor<2xi8> {note = "n"} loc(#x)) -> tensor<2xi8> {
    %0 = stablehlo.constant dense_resource<w.0> : tensor<2xi8> loc(#later)
    %1 = stablehlo.add %a, %0 : tensor<2xi8> loc(fused<"why">[#x, unknown])
    return %1 : tensor<2xi8>
  }
}
#file = loc("a.py":7:2 to :9)
#later = loc("name"(callsite(#file at "b.py":1:2 to 3:4)))
{-# dialect_resources: {builtin: {w.0: "0x040000000102"}},
    external_resources: {tool: {pipeline: "p", verify: true}} #-})";

TEST_CASE("an op's pretty and generic forms are read alike") {
  for (const auto& [pretty, generic] : kPrettyAndGeneric) {
    CHECK(printed(in_function(pretty)) == printed(in_function(generic)));
  }
}

TEST_CASE("MLIR attributes have the values that their text gives") {
  for (const auto& [text, value] : kAttributes) {
    Context context;
    CHECK(print_attribute(&read_attribute(text, context)) == value);
  }
}

TEST_CASE("locations and resources may be defined after their use") {
  Context context;
  const Region& body = read_text(kAnnotated, context).regions[0].operations()[0].regions[0];
  const Operation& constant = body.operations()[0];
  CHECK(print_entries(constant.attributes) == "{value=i8[2] 01 02}");
  CHECK(to_string(constant.place) == "line 5, column 5");
  CHECK(constant.location->text == "name");
  const Location& callee = *constant.location->children[0]->children[0];
  CHECK(callee.text == "a.py");
  CHECK(callee.line == 7);
  CHECK(body.argument_locations[0]->text == "x");
}

TEST_CASE("a refusal of MLIR text gives the line and column") {
  for (const auto& [op, message] : kMistakes) {
    CHECK_THAT(refusal(in_function(op)), ContainsSubstring("line 3, column " + message));
  }
  CHECK_THAT(refusal("// a\r\n\r\n  ?"), ContainsSubstring("line 3, column 3: expected an op"));
  CHECK_THAT(refusal("// a\r\r  ?"), ContainsSubstring("line 3, column 3: expected an op"));
}

TEST_CASE("MLIR text that is cut off anywhere is refused") {
  std::vector<std::string> texts = {kAnnotated};
  for (const auto& [pretty, generic] : kPrettyAndGeneric) {
    texts.push_back(in_function(pretty));
    texts.push_back(in_function(generic));
  }
  for (const std::string& text : texts) {
    // Up to its first brace, a function is a valid declaration.
    for (size_t size = text.find('{') + 1; size < text.size(); ++size) {
      const std::string cut = text.substr(0, size);
      if (!refusal(cut).starts_with("line ")) FAIL(cut);
    }
  }
}

TEST_CASE("MLIR text cannot nest without bound") {
  const Pair starts_and_levels[] = {
      {"#a = ", "["}, {"#a = ", "{a = "},         {"!a = ", "tuple<"}, {"!a = ", "tensor<1x"},
      {"!a = ", "("}, {"#a = loc(", "callsite("}, {"", "module {"},    {"", R"("a.b"() ({)"}};
  for (const auto& [start, level] : starts_and_levels) {
    CHECK_THAT(refusal(start + repeated(level, 100'000)), ContainsSubstring("more than 300 deep"));
  }
  const std::string stack_trace = repeated("callsite(unknown at ", 5000) + "unknown";
  CHECK(refusal("module {} loc(" + stack_trace + repeated(")", 5001)) == "");
}

TEST_CASE("aliases cannot form a cycle, nest without bound or expand exponentially") {
  CHECK_THAT(refusal("#a = [#b]\n#b = [#a]"), ContainsSubstring("'#b' is not defined"));
  CHECK_THAT(refusal("module {} loc(#a)\n#a = loc(fused[#a])"),
             ContainsSubstring("line 2, column 16: the alias '#a' is not defined"));
  std::string chain = "!t0 = i8\n", doubling = chain;
  for (int i = 0; i < 400; ++i) {
    chain += fmt::format("!t{} = tuple<!t{}>\n", i + 1, i);
    doubling += fmt::format("!t{0} = tuple<!t{1}, !t{1}>\n", i + 1, i);
  }
  CHECK_THAT(refusal(chain), ContainsSubstring("more than 300 deep"));
  CHECK_THAT(refusal(doubling), ContainsSubstring("aliases expand the text"));
}

}  // namespace
}  // namespace hlod::mlir
