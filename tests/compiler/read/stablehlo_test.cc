// The importer of StableHLO. tests/e2e/compiler/test_stablehlo.py runs what it makes.

#include <fmt/core.h>

#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

/// `body` starts on line 2, and sees the 2 by 3 matrix %x.
std::string function(std::string_view result, std::string_view body) {
  return fmt::format("func.func @main(%x: tensor<2x3xf32>) -> {0} {{\n{1}\nreturn %r : {0}\n}}\n",
                     result, body);
}

std::string matrix_function(std::string_view body) { return function("tensor<2x3xf32>", body); }

const std::string kNegate = matrix_function("%r = stablehlo.negate %x : tensor<2x3xf32>");

TEST_CASE("StableHLO becomes the same IR as the HLO that means the same") {
  const auto [result, mlir, hlo] = GENERATE(table<std::string, std::string, std::string>({
      {"tensor<2x3xf32>", "%r = stablehlo.add %x, %x : tensor<2x3xf32>", "r = f32[2,3] add(x, x)"},
      {"tensor<2x3xi1>",
       "%r = stablehlo.compare LT, %x, %x, TOTALORDER : (tensor<2x3xf32>, tensor<2x3xf32>) -> "
       "tensor<2x3xi1>",
       "r = pred[2,3] compare(x, x), direction=LT, type=TOTALORDER"},
      {"tensor<1000000x1000000xf32>",
       "%r = stablehlo.constant dense<2.0> : tensor<1000000x1000000xf32>",
       "c = f32[] constant(2) r = f32[1000000,1000000] broadcast(c), dimensions={}"},
      {"tensor<2xi4>", "%r = stablehlo.constant dense<[-1, 7]> : tensor<2xi4>",
       "r = s4[2] constant({-1, 7})"},
      {"tensor<3x5x2xf32>",
       "%r = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (tensor<2x3xf32>) -> tensor<3x5x2xf32>",
       "t = f32[3,2] transpose(x), dimensions={1,0} r = f32[3,5,2] broadcast(t), dimensions={0,2}"},
      {"tensor<2x2xf64>",
       "%r = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : (tensor<2x3xf32>, "
       "tensor<2x3xf32>) -> tensor<2x2xf64>",
       "r = f64[2,2] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}"},
      {"tensor<?x?xf32>",
       "%n = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xf32>) -> tensor<i32>\n"
       "%a = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>\n"
       "%b = stablehlo.constant dense<2> : tensor<1xi32>\n"
       "%s = stablehlo.concatenate %a, %b, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> "
       "tensor<2xi32>\n"
       "%r = stablehlo.dynamic_reshape %x, %s : (tensor<2x3xf32>, tensor<2xi32>) -> "
       "tensor<?x?xf32>",
       "r = f32[3,2] reshape(x)"},
      {"tensor<2x3xf32>",
       "%r = stablehlo.custom_call @mhlo.erf(%x) {mhlo.attributes = {}} : (tensor<2x3xf32>) -> "
       "tensor<2x3xf32>",
       "r = f32[2,3] erf(x)"},
      {"tensor<2x3xf32>",
       "%r = stablehlo.custom_call @AwsNeuronSoftmax(%x) {backend_config = \"1\"} : "
       "(tensor<2x3xf32>) -> tensor<2x3xf32>",
       "r = f32[2,3] custom-call(x), custom_call_target=\"AwsNeuronSoftmax\", "
       "backend_config=\"1\""},
  }));
  CAPTURE(mlir);
  CHECK(digest(function(result, mlir)) == digest(entry("x = f32[2,3] parameter(0)\n" + hlo)));
}

TEST_CASE("a constant that a loop only passes on is no part of its state") {
  const Module module = read_module(matrix_function(R"(
      %c = stablehlo.constant dense<2.0> : tensor<2x3xf32>
      %k, %r = stablehlo.while(%a = %c, %b = %x) : tensor<2x3xf32>, tensor<2x3xf32>
      cond {
        %no = stablehlo.constant dense<false> : tensor<i1>
        stablehlo.return %no : tensor<i1>
      } do {
        %y = stablehlo.multiply %a, %b : tensor<2x3xf32>
        stablehlo.return %a, %y : tensor<2x3xf32>, tensor<2x3xf32>
      })"));
  CHECK(to_string(*module.entry()[root(module).operands[0]].shape) == "(f32[2,3])");
}

TEST_CASE("StableHLO text is recognised however it was saved") {
  std::string crlf, utf16 = "\xff\xfe";
  for (const char c : kNegate) {
    crlf += c == '\n' ? "\r\n" : std::string(1, c);
    utf16 += {c, '\0'};
  }
  std::string renamed = kNegate;
  renamed.replace(renamed.find("main"), 4, "forward");
  for (const std::string& text :
       {crlf, utf16, renamed, "\xef\xbb\xbf" + kNegate, "// An HloModule, once.\n\n" + kNegate,
        "#loc = loc(unknown)\nmodule {\n" + kNegate + "}", "!t = tensor<f32>\n" + kNegate,
        "module {\nmodule @inner {\n" + kNegate + "}\n}"}) {
    CAPTURE(text);
    CHECK(digest(text) == digest(kNegate));
  }
}

TEST_CASE("a wrong StableHLO module is refused with its cause and place") {
  const std::string call = "%r = call @f(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>";
  const auto [text, message] = GENERATE_COPY(table<std::string, std::string>({
      {matrix_function(
           "%r = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>"),
       "'stablehlo.transpose' (line 2): the result should be f32[3,2]"},
      {matrix_function("%r = \"stablehlo.concatenate\"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>"),
       "(line 2): the attribute dimension is missing"},
      {matrix_function("%r = \"stablehlo.reverse\"(%x) {dimensions = \"0\"} : (tensor<2x3xf32>) -> "
                       "tensor<2x3xf32>"),
       "dimensions should be a list of integers"},
      {matrix_function("%r = stablehlo.broadcast_in_dim %x, dims = [1, 0] : (tensor<2x3xf32>) -> "
                       "tensor<2x3xf32>"),
       "dimension 0 of f32[2,3] cannot be broadcast"},
      {matrix_function("%r = \"stablehlo.add\"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32> "
                       "loc(callsite(\"site-packages/flax.py\":1:1 at \"model.py\":31:4))"),
       "(line 2, from model.py:31): add takes 2 operands"},
      {matrix_function(call), "(line 2): the module does not define 'f'"},
      {matrix_function(call) + "func.func private @f(tensor<2x3xf32>) -> tensor<2x3xf32>",
       "has no body"},
      {matrix_function("%r = call @main(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>"),
       "calls itself"},
      {kNegate + kNegate, "'main' is already taken"},
      {"func.func @a() { return }\nfunc.func @b() { return }", "none named 'main'"},
      {matrix_function("call @" + std::string(5000, 'f') + "() : () -> ()\n" + call),
       "a name is longer"},
      {"module {}", "has no function"},
      {matrix_function("%no = stablehlo.constant dense<false> : tensor<i1>\n"
                       "stablehlo.custom_call @shape_assertion(%no) {error_message = \"b > 2\"} : "
                       "(tensor<i1>) -> ()\n"
                       "%r = stablehlo.negate %x : tensor<2x3xf32>"),
       "(line 3): a shape assertion fails: b > 2"},
  }));
  CHECK_THAT(refusal(text), ContainsSubstring(message));
}

TEST_CASE("all that a StableHLO module needs and hlod lacks is refused at once") {
  CHECK(refusal("func.func @main(%x: tensor<?xf32>, %t: !stablehlo.token) {\n"
                "%a = \"stablehlo.infeed\"(%t) : (!stablehlo.token) -> tensor<4xf32>\n"
                "%b = stablehlo.convert %a : (tensor<4xf32>) -> tensor<4xi3>\n"
                "%c = stablehlo.custom_call @mine(%a) : (tensor<4xf32>) -> tensor<4xf32>\n"
                "%d = stablehlo.custom_call @mine(%c) : (tensor<4xf32>) -> tensor<4xf32>\n"
                "return\n}") ==
        "not supported: custom call 'mine', in instruction 'stablehlo.custom_call' (line 4) and 1 "
        "more; "
        "dynamic dimensions, in instruction 'arg0' (line 1); "
        "element type 'i3', in instruction 'stablehlo.convert' (line 3); "
        "op 'stablehlo.infeed', in instruction 'stablehlo.infeed' (line 2)");
}

TEST_CASE("a function that nothing calls may hold anything") {
  CHECK(digest(kNegate + "func.func @other() { \"mine.op\"() : () -> ()\nreturn }") ==
        digest(kNegate));
}

TEST_CASE("StableHLO has the limits of HLO on nesting") {
  const auto calls = [](int depth) {
    std::string text = "func.func @main() { call @f1() : () -> ()\nreturn }\n";
    for (int i = 1; i < depth; ++i) {
      text += fmt::format("func.func @f{}() {{ call @f{}() : () -> ()\nreturn }}\n", i, i + 1);
    }
    return text + fmt::format("func.func @f{}() {{ return }}", depth);
  };
  CHECK(refusal(calls(256)) == "accepted");
  CHECK_THAT(refusal(calls(20'000)), ContainsSubstring("deeper than the limit of 256"));

  // Each alias holds the one before it `width` times.
  const auto tuples = [](int depth, int width) {
    std::string text = "!t0 = tensor<f32>\n";
    for (int i = 0; i < depth; ++i) {
      text += fmt::format("!t{1} = tuple<!t{0}{2}>\n", i, i + 1,
                          width == 2 ? fmt::format(", !t{}", i) : "");
    }
    return text + fmt::format("func.func @main(%x: !t{}) {{ return }}", depth);
  };
  CHECK(refusal(tuples(64, 1)) == "accepted");
  CHECK_THAT(refusal(tuples(65, 1)), ContainsSubstring("deeper than the limit of 64"));
  // The text reader lets aliases expand only in proportion to the text's length.
  CHECK_THAT(refusal(tuples(20, 2) + std::string(1 << 18, ' ')),
             ContainsSubstring("a tuple holds more than the limit"));
}

}  // namespace
}  // namespace hlod::hlo
