#include <algorithm>
#include <fstream>
#include <functional>
#include <sstream>

#include "compiler/read/hlo_proto/writer.h"
#include "proto/hlo.pb.h"
#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

namespace pb = hlo_proto;

std::string fixture(const std::string& name) {
  std::stringstream bytes;
  bytes << std::ifstream(HLOD_FIXTURES "/" + name, std::ios::binary).rdbuf();
  return bytes.str();
}

using Edit = std::function<void(std::vector<pb::Instruction>&)>;

/// The proto of a module, with the instructions of its entry changed.
std::string edited(const std::string& text, const Edit& edit) {
  pb::Module module;
  REQUIRE(module.ParseFromString(write_proto(read_module(text))));
  auto& serialized = *module.mutable_computations()->rbegin()->mutable_instructions();
  std::vector<pb::Instruction> instructions(serialized.size());
  for (int i = 0; i < serialized.size(); ++i)
    REQUIRE(instructions[i].ParseFromString(serialized[i]));
  edit(instructions);
  for (int i = 0; i < serialized.size(); ++i) serialized[i] = instructions[i].SerializeAsString();
  return module.SerializeAsString();
}

const std::string kSmall = R"(
  one { c = f32[] constant(1) }
  ENTRY main {
    c = s8[2,3] constant({{1, 2, 3}, {4, 5, 6}})
    n = s8[2,3] negate(c)
    f = f32[] call(), to_apply=one
    t = (s8[2,3], f32[]) tuple(n, f)
  })";

TEST_CASE("XLA's proto and XLA's text of one module have one digest") {
  const std::string name = GENERATE("every_field", "groups_and_options");
  CHECK(digest(fixture(name + ".pb")) == digest(fixture(name + ".hlo")));
}

TEST_CASE("a module may be wrapped in an HloProto") {
  const std::string module = fixture("every_field.pb");
  pb::Computation wrapper;  // Its field 1 has the wire type of an HloProto's.
  wrapper.set_name(module);
  CHECK(digest(wrapper.SerializeAsString()) == digest(module));
}

TEST_CASE("a proto's order and ids do not matter") {
  CHECK(digest(kSmall) == digest(edited(kSmall, [](auto& all) {
          all[0].set_id(int64_t{7} << 32);
          all[1].set_operand_ids(0, all[0].id());
          std::ranges::reverse(all);
        })));
}

TEST_CASE("a literal is brought into row-major order") {
  CHECK(digest(kSmall) == digest(edited(kSmall, [](auto& all) {
          pb::Literal& literal = *all[0].mutable_literal();
          literal.set_s8s("\1\4\2\5\3\6");
          for (const int d : {0, 1})
            literal.mutable_shape()->mutable_layout()->add_minor_to_major(d);
        })));
}

TEST_CASE("a literal's elements may be packed, unpacked or both, in any layout") {
  using namespace std::string_view_literals;
  // Each is appended to a literal that has no elements, and holds 1, 3, 2, 4.
  const auto [type, fields] = GENERATE(table<std::string, std::string_view>({
      {"s32", "\x20\1\x22\2\3\2\x20\4"sv},
      {"u64", "\x3a\1\1\x3a\3\3\2\4"sv},
      {"f32", "\x45\0\0\x80\x3f\x42\x08\0\0\x40\x40\0\0\0\x40\x45\0\0\x80\x40"sv},
      {"u8", "\x1a\1\7\x1a\4\1\3\2\4"sv},
  }));
  CAPTURE(type);
  const std::string text = entry("c = " + type + "[2,2] constant({{1, 2}, {3, 4}})");
  CHECK(digest(text) == digest(edited(text, [&, fields = fields](auto& all) {
          pb::Shape shape = all[0].literal().shape();
          for (const int d : {0, 1}) shape.mutable_layout()->add_minor_to_major(d);
          all[0].clear_literal();
          *all[0].mutable_literal()->mutable_shape() = shape;
          // As an unknown field it is written as it is, and is the literal's second occurrence.
          all[0].GetReflection()->MutableUnknownFields(&all[0])->AddLengthDelimited(
              pb::Instruction::kLiteralFieldNumber, std::string(fields));
        })));
}

TEST_CASE("large constants are written whole") {
  const std::string type = GENERATE("pred", "s8", "s32", "u32", "s64", "u64", "f32");
  const std::string item = type[0] == 's' ? "-100," : type == "pred" ? "1," : "200,";
  std::string items;
  for (int i = 0; i < 70'000; ++i) items += item;
  const std::string text = entry("c = " + type + "[70001] constant({" + items + "0})");
  CHECK(write_gapped_proto(read_module(text)).gaps.size() == 1);
  CHECK(digest(text) == digest(edited(text, [](auto&) {})));
}

TEST_CASE("the upper half of a 4-bit value's byte is cleared") {
  const std::string text = entry("c = s4[] constant(-1)");
  CHECK(digest(text) ==
        digest(edited(text, [](auto& all) { all[0].mutable_literal()->set_s4s("\xff"); })));
}

TEST_CASE("a wrong proto is refused with the cause") {
  const auto [edit, message] = GENERATE(table<Edit, std::string>({
      {[](auto& all) { all[1].set_operand_ids(0, 3); }, "depends on itself"},
      {[](auto& all) { all[1].set_operand_ids(0, 9); }, "no operand with the id 9"},
      {[](auto& all) { all[2].set_callee_ids(0, 2); }, "calls itself"},
      {[](auto& all) { all[2].set_callee_ids(0, 9); }, "no computation with the id 9"},
      {[](auto& all) { all[2].clear_callee_ids(); }, "call calls 1 computation"},
      {[](auto& all) { all[1].set_id(0); }, "already taken"},
      {[](auto& all) { all[3].set_id(9); }, "has no root"},
      {[](auto& all) { all[0].clear_literal(); }, "value is missing"},
      {[](auto& all) { all[0].mutable_literal()->set_s8s("\1"); }, "holds 1 bytes"},
      {[](auto& all) {
         all[0].mutable_literal()->mutable_shape()->mutable_layout()->add_minor_to_major(5);
       },
       "layout is malformed"},
      {[](auto& all) { all[1].mutable_shape()->set_element_type(34); }, "element type 'buffer'"},
      {[](auto& all) { all[1].mutable_shape()->add_is_dynamic(true); }, "dynamic dimensions"},
      {[](auto& all) {
         all[1].set_name("a\n\xff");
         all[1].set_opcode("tanh");
         all[1].mutable_metadata()->set_source_file("train.py");
         all[1].mutable_metadata()->set_source_line(41);
       },
       R"(instruction 'a\x0a\xff' (from train.py:41): operand 0 cannot have s8 elements)"},
  }));
  CHECK_THAT(refusal(edited(kSmall, edit)), ContainsSubstring(message));
}

TEST_CASE("a proto that is cut off is never taken for another module") {
  const std::string whole = GENERATE(fixture("every_field.pb"), write_proto(read_module(kSmall)));
  const std::string expected = digest(whole);
  for (size_t size = 0; size < whole.size(); ++size) {
    const std::string part = whole.substr(0, size);
    if (refusal(part) == "accepted") CHECK(digest(part) == expected);
  }
  CHECK_THAT(refusal(whole.substr(0, whole.size() / 2)), ContainsSubstring("cut off"));
}

}  // namespace
}  // namespace hlod::hlo
