#include "compiler/ir/bounds.h"
#include "compiler/read/hlo_text/printer.h"
#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

using namespace std::string_literals;

const std::string kPlain = R"(HloModule plain
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT r = f32[] add(a, b)
}
ENTRY main { // What a person would write.
  x = f32[2,3] parameter(0)
  zero = f32[] constant(0)
  ROOT y = f32[2] reduce(x, zero), dimensions={1}, to_apply=sum
}
)";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST_CASE("what a dump adds to a module does not change it") {
  CHECK(digest(kPlain) == digest(R"(// A comment first.
HloModule jit_f, is_scheduled=true, input_output_alias={ {}: (0, {}, may-alias) }, entry_computation_layout={(f32[2,3]{0,1:T(8,128)})->f32[2]{0}}, num_partitions=1

FileNames
1 "a \"quoted\" name.py"

FunctionNames
1 "<module>"

FileLocations
1 {file_name_id=1 function_name_id=1 line=7 end_line=7 column=2 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%region_0.1 (lhs: f32[], /*index=1*/rhs: f32[]) -> f32[] {
  %rhs = f32[]{:T(128)} parameter(1)
  %lhs = f32[] parameter(0), metadata={op_name="a}b" stack_frame_id=99}
  ROOT %add-1.2 = f32[] add(f32[] %lhs, /*index=1*/f32[] %rhs)
}, execution_thread="main"

ENTRY %main.3 (f32: f32[2,3]) -> f32[2]{0} {
  %ROOTED = f32[] constant(0.0e+0), backend_config={"a":["}"]}
  %f32 = f32[2,3]{0,1:T(8,128)S(1)} parameter(0), sharding={devices=[1,1]<=[1]}, frontend_attributes={k="v"}
  ROOT y = f32[2]{0} reduce(f32[2,3]{0,1} f32, ROOTED), to_apply=%region_0.1, dimensions={1}, control-predecessors={%f32}
  %dead = f32[2] negate(y)
}
unused { ROOT c = s32[] constant(1) })"));
}

TEST_CASE("an op is placed at the user's innermost line, if its stack has one") {
  const auto [frame, line] =
      GENERATE(table<int, int>({{1, 10}, {2, 20}, {3, 20}, {4, 20}, {5, 30}, {6, 40}, {7, 0}}));
  const Module module = read_module(R"(HloModule m
FileNames
1 "train.py"
2 "/usr/lib/python3/dist-packages/optax/transform.py"
FileLocations
1 {file_name_id=1 line=10}
2 {file_name_id=1 line=20}
3 {file_name_id=2 line=30}
4 {file_name_id=2 line=40}
StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=2}
3 {file_location_id=3 parent_frame_id=3}
4 {file_location_id=4 parent_frame_id=4}
5 {file_location_id=3 parent_frame_id=1}
6 {file_location_id=4 parent_frame_id=7}
ENTRY e { c = f32[] constant(1), metadata={stack_frame_id=)" +
                                    std::to_string(frame) + "} }");
  CHECK(module.origins[root(module).origin].source_line == line);
}

TEST_CASE("text is read however an editor saved it") {
  std::string utf16 = "\xff\xfe";
  for (const char c : kPlain) utf16 += {c, '\0'};
  const std::string text =
      GENERATE_COPY(replaced(kPlain, "\n", "\r\n"), replaced(kPlain, "\n", "\r"),
                    replaced(kPlain, " ", "\t"), "\xef\xbb\xbf" + kPlain, "\n\n" + kPlain, utf16,
                    kPlain.substr(kPlain.find("sum")), replaced(kPlain, "ROOT", ""));
  CHECK(digest(text) == digest(kPlain));
}

TEST_CASE("a constant has exactly the bits that its text says") {
  const auto [constant, bytes] = GENERATE(table<std::string, std::string>({
      {"pred[3] constant({true, false, 1})", "\1\0\1"s},
      {"s4[2] constant({-8, -1})", "\x08\x0f"},
      {"s16[2,1]{0,1} constant({ {-2}, /*i0=1*/ {258} })", "\xfe\xff\2\1"},
      {"s64[] constant(-9223372036854775808)", "\0\0\0\0\0\0\0\x80"s},
      {"u64[] constant(18446744073709551615)", std::string(8, '\xff')},
      {"f32[2] constant({-0, 1e-45})", "\0\0\0\x80\1\0\0\0"s},
      {"f32[2] constant({-nan, nan(0x1)})", "\0\0\xc0\xff\1\0\x80\x7f"s},
      {"f64[] constant(5e-324)", "\1\0\0\0\0\0\0\0"s},
      {"bf16[2] constant({1.5, -inf})", "\xc0\x3f\x80\xff"},
      {"f16[] constant(65504)", "\xff\x7b"},
      {"f8e4m3fn[2] constant({448, nan})", "\x7e\x7f"},
      {"f8e4m3fnuz[] constant(nan)", "\x80"},
      {"s2[2] constant({-2, 1})", "\x02\x01"},
      {"f4e2m1fn[3] constant({0.5, -0, -6})", "\x01\x08\x0f"},
      {"f8e8m0fnu[3] constant({1, 4, nan})", "\x7f\x81\xff"},
      {"c64[] constant((1, -2))", "\0\0\x80\x3f\0\0\0\xc0"s},
      {"f32[2,0] constant({ {}, {} })", ""},
  }));
  CAPTURE(constant);
  const Module module = read_module(entry("c = " + constant));
  CHECK(module.literal(root(module)) == bytes);
  CHECK(read_module(to_text(module)).literals == module.literals);
}

TEST_CASE("two spellings of one thing give one graph") {
  const auto [a, b] = GENERATE(table<std::string, std::string>({
      {"c = (s32[], (f32[1])) constant((s32[] 1, (f32[1]{0} {2})))",
       "a = s32[] constant(1) b = f32[1] constant({2}) t = (f32[1]) tuple(b) "
       "c = (s32[], (f32[1])) tuple(a, t)"},
      {"c = (s32[], pred[]) constant((1, true))",
       "c = (s32[], pred[]) constant((s32[] 1, pred[] true))"},
      {"x = s32[] parameter(0) c = pred[] compare(x, x), direction=LT, type=SIGNED",
       "x = s32[] parameter(0) c = pred[] compare(x, x), direction=LT"},
      {"x = f32[2,1,3]{1,2,0} parameter(0) y = f32[6]{0} bitcast(x)",
       "x = f32[2,1,3] parameter(0) y = f32[6] reshape(x)"},
      {"x = f32[4] parameter(0) y = f32[2] slice(x), slice={[0:2:1]}",
       "x = f32[4] parameter(0) y = f32[2] slice(x), slice={[0:2]}"},
  }));
  CHECK(digest(entry(a)) == digest(entry(b)));
}

TEST_CASE("wrong text is refused with the cause and the place") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {entry("x = f32[2] frobnicate()"), "'x' (line 3): unknown opcode 'frobnicate'"},
      {entry("x = f33[2] parameter(0)"), "unknown element type 'f33'"},
      {entry("x = parameter(0)"), "expected a shape"},
      {entry("x = f32[2 parameter(0)"), "expected ']' at line 3"},
      {entry("x = f32[-2] parameter(0)"), "negative size"},
      {entry("x = f32[0,4294967296,4294967296] parameter(0)"), "too large"},
      {entry("x = f32[99999999999999999999] parameter(0)"), "fits in 64 bits"},
      {entry("x = f32[] negate(x)"), "operand 'x' is not defined"},
      {entry("x = f32[] parameter(0)\r\nx = f32[] negate(x)"), "(line 4): its name is already"},
      {entry("x = f32[] parameter(0) y = f32[] negate(s32[] x)"), "'x' is f32[], not s32[]"},
      {entry("ROOT x = f32[] constant(0) ROOT y = f32[] constant(0)"), "already has a ROOT"},
      {entry("x = f32[] parameter(0), shardng={}"), "no attribute 'shardng'"},
      {entry("x = f32[] call(), to_apply=main"), "computation 'main' is not defined"},
      {entry("w = f32[99] constant({...})"), "print_large_constants"},
      {entry("w = f32[] constant(1e39)"), "'1e39' is not a value of type f32"},
      {entry("w = u8[] constant(-1)"), "not a value of type u8"},
      {entry("x = f32[2,3]{0,1} parameter(0) y = f32[6] bitcast(x)"), "plain reshape"},
      {entry("x = f32[] add(), metadata={source_file=\"a.py\" source_line=4}"),
       "(line 3, from a.py:4)"},
      {"FileNames 1 \"b.py\" FileLocations 1 {file_name_id=1 line=9} StackFrames 1 "
       "{file_location_id=1} ENTRY e { x = f32[] add(), metadata={stack_frame_id=1} }",
       "from b.py:9"},
      {entry(""), "is empty"},
      {kPlain + kPlain, "line 12: a second module"},
      {"\x1b[1m" + kPlain, "at line 1, but found '\\x1b[1m"},
      {" \n", "the module is empty"},
      {"\x89HLOX\r\n\x1a", ".hlox executable"},
      {"name: \"f\"\nentry_computation_name: \"main\"", "Serialize it as binary"},
      {"import jax\n", "begins with 'HloModule'"},
  }));
  CHECK_THAT(refusal(text), ContainsSubstring(message));
}

TEST_CASE("all that is not supported is refused at once") {
  CHECK(refusal(entry("a = opaque[] parameter(0)\n"
                      "b = f32[<=4] parameter(1)\n"
                      "c = c64[4] infeed(b)\n"
                      "d = c64[4] infeed(c)\n"
                      "e = f32[4] custom-call(d), custom_call_target=\"mine\"")) ==
        "not supported: custom call 'mine', in instruction 'e' (line 7); "
        "dynamic dimensions, in instruction 'b' (line 4); "
        "element type 'opaque', in instruction 'a' (line 3); "
        "op 'infeed', in instruction 'c' (line 5) and 1 more");
}

TEST_CASE("text that is cut off anywhere is refused") {
  for (size_t size = 0; size <= kPlain.rfind('}'); ++size) {
    CAPTURE(size);
    CHECK(refusal(kPlain.substr(0, size)) != "accepted");
  }
}

TEST_CASE("nesting and rank are accepted up to their limits") {
  const auto tuples = [](int depth) {
    return entry("x = " + std::string(depth, '(') + std::string(depth, ')') + " parameter(0)");
  };
  const auto ranked = [](int rank) {
    return entry("x = f32[" + replaced(std::string(rank, '1'), "1", "1,") + "] parameter(0)");
  };
  const auto calls = [](int depth, int fan_out) {
    std::string text = "c0 { x = f32[] constant(0) }";
    for (int i = 1; i <= depth; ++i) {
      text += fmt::format("{} c{} {{", i == depth ? "ENTRY" : "", i);
      for (int j = 0; j < fan_out; ++j)
        text += fmt::format(" x{} = f32[] call(), to_apply=c{}", j, i - 1);
      text += "}";
    }
    return text;
  };
  CHECK(refusal(tuples(kMaxTupleDepth)) == "accepted");
  CHECK_THAT(refusal(tuples(100'000)), ContainsSubstring("tuples nest deeper"));
  CHECK(refusal(ranked(kMaxRank)) == "accepted");
  CHECK_THAT(refusal(ranked(kMaxRank + 1)), ContainsSubstring("above the limit"));
  CHECK(refusal(calls(kMaxCallDepth, 1)) == "accepted");
  CHECK_THAT(refusal(calls(kMaxCallDepth + 1, 1)), ContainsSubstring("calls nest deeper"));
  CHECK_THAT(refusal(calls(100, 2)), ContainsSubstring("with its calls expanded"));
}

}  // namespace
}  // namespace hlod::hlo
