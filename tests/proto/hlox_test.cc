#include "proto/hlox.h"

#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod {
namespace {

using testing::fault_of;

std::string sample() {
  return write_hlox({.program = "program", .code = "", .constants = "constants", .module = "m"});
}

TEST_CASE("a module's gaps are filled from the constants") {
  using namespace std::string_view_literals;
  const auto carried = [](const std::vector<ModuleGap>& gaps, size_t kept = std::string::npos) {
    const std::string section = compress_gapped_module("<|>", gaps).substr(0, kept);
    const std::string file =
        write_hlox({.constants = "ab\xff\xff\xff\xff\x80\0\0\0"sv, .gapped_module = section});
    return carried_module(read_hlox(file));
  };
  CHECK(carried({{1, 0, 2, Packing::raw}, {2, 2, 8, Packing::varint_u32}}) ==
        "<ab|\xff\xff\xff\xff\x0f\x80\x01>");
  CHECK(carried({{3, 2, 4, Packing::varint_s32}}) == "<|>" + std::string(9, '\xff') + "\x01");

  for (const std::vector<ModuleGap>& wrong :
       std::vector<std::vector<ModuleGap>>{{{4, 0, 2, Packing::raw}},
                                           {{2, 0, 2, Packing::raw}, {1, 0, 2, Packing::raw}},
                                           {{0, 11, 0, Packing::raw}},
                                           {{0, 2, UINT64_MAX, Packing::raw}},
                                           {{0, 0, 2, Packing{4}}}}) {
    CHECK(fault_of([&] { carried(wrong); }) == Fault::refused);
  }
  for (size_t kept = 1; kept < 48; ++kept) {
    CHECK(fault_of([&] { carried({{1, 0, 2, Packing::raw}}, kept); }) == Fault::refused);
  }
}

TEST_CASE("sections come back as they went in, with the constants aligned") {
  const std::string file = sample();
  const HloxSections sections = read_hlox(file);
  CHECK(looks_like_hlox(file));
  CHECK(sections.program == "program");
  CHECK(sections.code.empty());
  CHECK(sections.constants == "constants");
  CHECK(sections.module == "m");
  CHECK((sections.constants.data() - file.data()) % 64 == 0);
}

TEST_CASE("the header is laid out as documented") {
  using namespace std::string_view_literals;
  CHECK(sample().substr(0, 24) == "\x89HLOX\r\n\x1a\1\0\0\0\4\0\0\0\1\1\0\0\0\0\0\0"sv);
}

TEST_CASE("every cut, every flipped bit and an added byte are refused") {
  const std::string whole = sample();
  const auto is_refused = [](const std::string& file) {
    return fault_of([&] { read_hlox(file); }) == Fault::refused;
  };
  for (size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    REQUIRE(is_refused(whole.substr(0, at)));
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << bit);
      REQUIRE(is_refused(flipped));
    }
  }
  CHECK(is_refused(whole + '\0'));
}

TEST_CASE("only a file with a preparation is closed to the readers of version 1") {
  const std::vector<int> positions = {0, 7, 70'000};
  const std::string fixed = fixed_section(positions);
  const std::string plain = write_hlox({.fixed = fixed});
  const std::string split = write_hlox({.fixed = fixed, .preparation = plain});
  CHECK(plain[8] == 1);
  CHECK(split[8] == 2);
  CHECK(read_hlox(split).preparation == plain);
  CHECK(fixed_arguments(read_hlox(split)) == positions);
}

TEST_CASE("fixed arguments that are cut off or out of order are refused") {
  const std::string section = GENERATE(std::string(3, '\0'), fixed_section(std::vector{2, 2}),
                                       fixed_section(std::vector{-1}));
  CHECK_THROWS_WITH(fixed_arguments({.fixed = section}), ContainsSubstring("damaged"));
}

TEST_CASE("a later format is named") {
  std::string file = sample();
  file[8] = 3;
  CHECK_THROWS_WITH(read_hlox(file), ContainsSubstring("format version 3"));
}

TEST_CASE("a module survives compression, and a damaged one is refused") {
  const std::string module(GENERATE(0, 1, 1'000'000), 'x');
  const std::string section = compress_module(module);
  CHECK(section.size() < 1000);
  CHECK(decompress_module(section) == module);
  CHECK(fault_of([&] { decompress_module(section.substr(0, section.size() - 1)); }) ==
        Fault::refused);
  CHECK(fault_of([] { decompress_module("not zstd"); }) == Fault::refused);
}

}  // namespace
}  // namespace hlod
