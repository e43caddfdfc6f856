// The bytecode reader, on files that jaxlib wrote from the text beside them, on damaged copies of
// those, and on files made here that no well-behaved writer would make.

#include <filesystem>
#include <random>

#include "compiler/read/mlir/bytecode/reader.h"
#include "support/files.h"
#include "tests/compiler/ir/support.h"

namespace hlod::mlir {
namespace {

using namespace std::string_literals;

std::string fixture(const std::string& name) {
  return read_file(std::filesystem::path(HLOD_FIXTURES) / "bytecode" / name);
}

std::string replaced(std::string bytes, std::string_view from, std::string_view to) {
  REQUIRE(bytes.find(from) != std::string::npos);
  return bytes.replace(bytes.find(from), from.size(), to);
}

/// Writes each number in the varint's longest form, which is a zero byte and all 64 bits.
std::string varints(std::initializer_list<uint64_t> numbers) {
  std::string bytes;
  for (const uint64_t number : numbers) {
    bytes += '\0' + std::string(reinterpret_cast<const char*>(&number), sizeof number);
  }
  return bytes;
}

/// Version 0 of the container, with the builtin dialect alone and one op name, builtin.module.
struct File {
  enum Code : uint64_t { kArray = 0, kDictionary = 1, kString = 2, kCallSite = 10, kTuple = 15 };
  enum Part : char { kAttributes = 1, kResults = 2, kOperands = 4, kRegions = 16 };

  /// Attribute 0 is an unknown location, and attribute 1 is a string.
  std::vector<std::string> attributes{varints({15}), varints({kString, 0})};
  std::vector<std::string> types{varints({5})};  ///< Type 0 is f32.
  std::string op = head(0);

  /// The start of an op: its name, which parts it has, and its location.
  static std::string head(char parts, uint64_t location = 0) {
    return varints({0}) + parts + varints({location});
  }

  /// The start of an op with one region, whose block has no arguments.
  static std::string around(uint64_t ops, uint64_t values = 0) {
    return head(kRegions) + varints({1 << 1, 1, values, ops << 1});
  }

  /// Gives the op one attribute, which is the last of `attributes`.
  void use_last_attribute() {
    attributes.push_back(varints({kDictionary, 1, 1, attributes.size() - 1}));
    op = head(kAttributes) + varints({attributes.size() - 1});
  }

  std::string bytes() const {
    const auto section = [](char id, const std::string& data) {
      return id + varints({data.size()}) + data;
    };
    std::string sizes = varints({attributes.size(), types.size()}), entries;
    for (const auto* list : {&attributes, &types}) {
      sizes += varints({0, list->size()});
      for (const std::string& entry : *list) {
        sizes += varints({entry.size() << 1 | 1});
        entries += entry;
      }
    }
    return "ML\xefR\x01\0"s + section(0, varints({2, 7, 8}) + "builtin\0module\0"s) +
           section(1, varints({1, 0, 0, 1, 1})) + section(2, entries) + section(3, sizes) +
           section(4, varints({1 << 1}) + op);
  }

  std::string refusal() const {
    try {
      Context context;
      read_bytecode(bytes(), context);
      return "accepted";
    } catch (const Error& error) {
      CHECK(error.fault() == Fault::refused);
      CHECK(std::string_view(error.what()).starts_with("byte "));
      return error.what();
    }
  }
};

TEST_CASE("bytecode of every version is the same module as its text") {
  const std::string name =
      GENERATE("ops.0.9.0", "ops.0.10.0", "ops.0.12.0", "ops.0.14.0", "ops.0.15.0", "ops.1.17.0",
               "ops.plain", "shardy.1.17.0", "shardy.plain");
  CAPTURE(name);
  const std::string text = fixture(name.substr(0, name.find('.')) + ".mlir");
  CHECK(hlo::digest(fixture(name + ".mlirbc")) == hlo::digest(text));
}

TEST_CASE("an op in bytecode keeps its source location") {
  const std::string bytes = fixture("ops.1.17.0.mlirbc");
  Context context;
  const Operation& callee = read_bytecode(bytes, context).regions[0].operations()[1];
  const Operation& op = callee.regions[0].operations()[1];
  REQUIRE(op.name == "stablehlo.exponential");
  REQUIRE(op.location->kind == Location::Kind::call_site);
  const Location& named = *op.location->children[0];
  CHECK(named.text == "normalize");
  CHECK(named.children[0]->text == "model.py");
  CHECK(named.children[0]->line == 31);
  CHECK(op.location->children[1]->children[0]->line == 7);
}

TEST_CASE("what is too new is refused by name, with the newest version that hlod reads") {
  const auto [from, to, name] = GENERATE(table<std::string, std::string, std::string>({
      {"v1.17.0", "v1.99.0", "StableHLO 1.99.0"},
      {"\x0dStableHLO", "\x0fStableHLO", "version 7 of MLIR's bytecode"},
      {"gather_v2", "gather_v9", "the op 'vhlo.gather_v9'"},
      {"gather_v2", "gather_v1", "the properties of 'vhlo.gather_v1'"},
  }));
  const std::string message = hlo::refusal(replaced(fixture("ops.1.17.0.mlirbc"), from, to));
  CHECK_THAT(message, ContainsSubstring(name) && ContainsSubstring("--target=1."));
}

TEST_CASE("bytecode that is cut short anywhere is refused") {
  const std::string bytes = fixture(GENERATE("ops.0.9.0.mlirbc", "shardy.1.17.0.mlirbc"));
  for (size_t size = 4; size < bytes.size(); ++size) {
    CAPTURE(size);
    REQUIRE_THAT(hlo::refusal(bytes.substr(0, size)), ContainsSubstring("cut short"));
  }
}

TEST_CASE("a jax.export payload that is cut short is refused, unless all that is needed is there") {
  const std::string bytes = fixture("two_platforms.exported");
  const std::string whole = hlo::digest(bytes);
  for (size_t size = 0; size < bytes.size(); ++size) {
    CAPTURE(size);
    const std::string start = bytes.substr(0, size);
    REQUIRE((hlo::refusal(start) != "accepted" || hlo::digest(start) == whole));
  }
  CHECK_THAT(hlo::refusal(bytes.substr(0, bytes.size() / 2)), ContainsSubstring("cut short"));
}

TEST_CASE("damaged bytecode is read or refused, and nothing else") {
  const std::string bytes =
      fixture(GENERATE("ops.0.9.0.mlirbc", "ops.1.17.0.mlirbc", "ops.plain.mlirbc",
                       "shardy.1.17.0.mlirbc", "two_platforms.exported"));
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kCopies = 3000;
  for (int copy = 0; copy < kCopies; ++copy) {
    std::string damaged = bytes;
    for (int left = 1 + copy % 3; left > 0; --left) {
      damaged[random() % damaged.size()] ^= static_cast<char>(1 << random() % 8);
    }
    refused += hlo::refusal(damaged) != "accepted";
  }
  CHECK(refused > kCopies / 2);
}

TEST_CASE("attributes that contain each other are refused") {
  File file;
  file.attributes.push_back(varints({File::kArray, 1, 3}));
  file.attributes.push_back(varints({File::kArray, 1, 2}));
  file.use_last_attribute();
  CHECK_THAT(file.refusal(), ContainsSubstring("contains itself"));
}

TEST_CASE("attributes may nest only so deep, in whatever order they are decoded") {
  const auto [depth, message] =
      GENERATE(table<uint64_t, std::string>({{200, "accepted"}, {20000, "nest more than"}}));
  File file;
  for (uint64_t i = 1; i <= depth; ++i) file.attributes.push_back(varints({File::kArray, 1, i}));
  if (const bool is_innermost_first = GENERATE(false, true); is_innermost_first) {
    std::string steps = varints({File::kArray, depth / 100});
    for (uint64_t i = 100; i <= depth; i += 100) steps += varints({i});
    file.attributes.push_back(steps);
  }
  file.use_last_attribute();
  CHECK_THAT(file.refusal(), ContainsSubstring(message));
}

TEST_CASE("a type that doubles at each level is refused") {
  File file;
  for (uint64_t i = 0; i < 100; ++i) file.types.push_back(varints({File::kTuple, 2, i, i}));
  file.op = File::around(1, 1) + File::head(File::kResults) + varints({1, 100});
  CHECK_THAT(file.refusal(), ContainsSubstring("repeats its parts"));
}

TEST_CASE("many ops may not share a large dictionary") {
  constexpr uint64_t kCount = 2000;
  File file;
  file.attributes.push_back(varints({File::kDictionary, kCount}));
  file.op = File::around(kCount);
  for (uint64_t i = 0; i < kCount; ++i) {
    file.attributes.back() += varints({1, 1});
    file.op += File::head(File::kAttributes) + varints({2});
  }
  CHECK_THAT(file.refusal(), ContainsSubstring("attributes for each byte"));
}

TEST_CASE("a call stack in a location may be of any depth") {
  constexpr uint64_t kDepth = 100000;
  File file;
  file.attributes.push_back(file.attributes.front());
  for (uint64_t i = 0; i < kDepth; ++i) {
    file.attributes.push_back(varints({File::kCallSite, 0, file.attributes.size() - 1}));
  }
  file.op = File::head(0, file.attributes.size() - 1);
  const std::string bytes = file.bytes();
  Context context;
  uint64_t depth = 0;
  const Location* at = read_bytecode(bytes, context).location;
  for (; at->kind == Location::Kind::call_site; at = at->children[1]) ++depth;
  CHECK(depth == kDepth);
}

TEST_CASE("regions, counts and operands are checked before they are used") {
  const auto nested = [](int depth) {
    std::string ops;
    for (int i = 0; i < depth; ++i) ops += File::around(1);
    return ops + File::head(0);
  };
  const std::string define = File::head(File::kResults) + varints({1, 0});
  const std::string use = File::head(File::kOperands) + varints({1, 0});
  const std::pair<std::string, std::string> cases[] = {
      {nested(kMaxNesting), "accepted"},
      {nested(kMaxNesting + 1), "regions nest more than"},
      {File::around(uint64_t{1} << 40), "too few bytes"},
      {File::around(0, uint64_t{1} << 40), "too few bytes"},
      {File::around(2, 1) + define + use, "accepted"},
      {File::around(2, 1) + use + define, "used before it is defined"},
      {File::around(2, 1) + define + define, "more values than it declares"},
      {File::head(File::kRegions) + varints({1 << 1, 2}), "2 blocks"},
      {File::head(File::kResults) + varints({1, 9}), "type 9, but there are only 1"},
  };
  for (const auto& [op, message] : cases) {
    CHECK_THAT(File{.op = op}.refusal(), ContainsSubstring(message));
  }
}

}  // namespace
}  // namespace hlod::mlir
