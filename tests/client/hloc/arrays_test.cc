#include <cstring>
#include <random>

#include "client/hloc/arrays/npy.h"
#include "client/hloc/arrays/npz.h"
#include "support/error.h"
#include "tests/catch.h"

namespace hlod::hloc {
namespace {

using enum ElementType;

ReadExactly reader_of(std::string file) {
  return [file = std::move(file), at = size_t{0}](void* buffer, size_t bytes) mutable {
    if (bytes > file.size() - at) refuse("cut short");
    at += file.copy(static_cast<char*>(buffer), bytes, at);
  };
}

std::string npy(const std::string& header, char version = 1) {
  const auto length = static_cast<uint32_t>(header.size());
  return std::string("\x93NUMPY") + version + '\0' +
         std::string(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4) + header;
}

std::string elements_of(const NpyHeader& header, const ArrayType& type, std::string stored) {
  std::string elements(type.bytes(), '?');
  read_npy_elements(reader_of(std::move(stored)), header, type,
                    reinterpret_cast<std::byte*>(elements.data()));
  return elements;
}

/// Arrays of random bytes, and their .npz file.
struct Sample {
  explicit Sample(std::vector<ArrayType> wanted) : types(std::move(wanted)) {
    std::mt19937 random(1);
    std::vector<const std::byte*> starts;
    for (const ArrayType& type : types) {
      std::vector<std::byte>& array = arrays.emplace_back(type.bytes());
      for (std::byte& byte : array) byte = static_cast<std::byte>(random());
      starts.push_back(array.data());
    }
    file = write_npz(types, starts);
  }

  bool is_read_from(std::string_view bytes) const {
    const std::vector<Memory> read = read_npz(bytes, types);
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (!std::equal(arrays[i].begin(), arrays[i].end(), read.at(i).get())) return false;
    }
    return read.size() == arrays.size();
  }

  std::vector<ArrayType> types;
  std::vector<std::vector<std::byte>> arrays;
  std::string file;
};

TEST_CASE("a .npy header is read however its writer spelled it") {
  const std::string text = GENERATE(
      as<std::string>(), "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }   \n",
      R"({"shape":(2,3,),"descr":"<f4","fortran_order":False})",
      "{ 'descr' : '=f4' , 'fortran_order' : False , 'shape' : ( 2L , 3L ) }\r\n");
  const int version = GENERATE(1, 2, 3);
  CAPTURE(text, version);
  CHECK(read_npy_header(reader_of(npy(text, static_cast<char>(version)))).holds({f32, {2, 3}}));
}

TEST_CASE("a bad .npy header is refused with its cause") {
  const auto [file, cause] = GENERATE(table<std::string, std::string>({
      {"not an array", "not a .npy array"},
      {npy("{}", 4), "version is 4"},
      {npy(std::string(2 << 20, ' '), 2), "limit"},
      {npy("{'descr': '|O', 'fortran_order': False, 'shape': ()}"), "pickled"},
      {npy("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': ()}"), "structured"},
      {npy("{'descr': '<f4', 'fortran_order': False}"), "damaged"},
      {npy("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}"), "damaged"},
      {npy("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "damaged"},
      {npy("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,)}"),
       "damaged"},
      {npy("{'descr': '\x1b[2J', 'fortran_order': False, 'shape': ()}"), "damaged"},
      {npy("{'descr': '<f4"), "damaged"},
  }));
  CAPTURE(file.substr(0, 100));
  CHECK_THROWS_WITH(read_npy_header(reader_of(file)), ContainsSubstring(cause));
}

TEST_CASE("raw bytes pass only for the types of their size that NumPy lacks") {
  const auto [dtype, element, holds] = GENERATE(table<std::string, ElementType, bool>({
      {"V2", bf16, true},
      {"V1", s4, true},
      {"V1", f8e4m3fn, true},
      {"V1", f8e5m2, true},
      {"f1", f8e5m2, true},
      {"f1", f8e4m3fn, false},
      {"V2", f16, false},
      {"V4", f32, false},
      {"V1", bf16, false},
      {"f2", bf16, false},
      {"u2", bf16, false},
      {"i1", s4, false},
      {"u1", pred, false},
  }));
  CAPTURE(dtype, info(element).name);
  CHECK(NpyHeader{.dtype = dtype}.holds({element, {}}) == holds);
}

TEST_CASE("elements come out row-major and little-endian") {
  CHECK(elements_of({.fortran_order = true}, {u8, {2, 3}}, "adbecf") == "abcdef");
  CHECK(elements_of({.fortran_order = true}, {u8, {2, 2, 2}}, "aecgbfdh") == "abcdefgh");
  CHECK(elements_of({.fortran_order = true}, {u16, {}}, "ab") == "ab");
  CHECK(elements_of({.big_endian = true}, {u16, {2}}, "badc") == "abcd");
  CHECK(elements_of({.big_endian = true}, {c64, {}}, "dcbahgfe") == "abcdefgh");
}

TEST_CASE("an .npz file gives back arrays of every type and shape") {
  std::vector<ArrayType> types;
  for (const TypeInfo& row : all_types()) {
    if (row.kind == TypeKind::structure) continue;
    for (const Ints& dims : {Ints{}, Ints{5}, Ints{2, 0}, Ints{3, 1, 2}}) {
      types.push_back({row.type, dims});
      CHECK(write_npy_header(types.back()).size() % 64 == 0);
    }
  }
  const Sample sample(types);
  CHECK(sample.is_read_from(sample.file));
}

TEST_CASE("an .npz file may hold no arrays") {
  const Sample sample({});
  CHECK(sample.is_read_from(sample.file));
}

TEST_CASE("an .npz file must match the parameters") {
  const Sample sample({{f32, {2}}, {bf16, {3}}});
  const auto [parameters, message] = GENERATE(table<std::vector<ArrayType>, std::string>({
      {{{f32, {2, 1}}, {bf16, {3}}}, "arr_0: it is f32[2], but argument 0 must be f32[2,1]"},
      {{{f32, {2}}, {f16, {3}}}, "arr_1: it is |V2[3], but argument 1 must be f16[3]"},
      {{{f32, {2}}, {bf16, {3}}, {s32, {}}}, "arr_2 is missing, for argument 2, s32[]"},
      {{{f32, {2}}}, "takes 1 argument, and the file holds 2"},
  }));
  CHECK_THROWS_WITH(read_npz(sample.file, parameters), ContainsSubstring(message));
}

TEST_CASE("a damaged .npz file is refused, or the damage changes nothing") {
  const Sample sample({{f32, {2, 3}}, {s8, {5}}});
  for (size_t at = 0; at < sample.file.size(); ++at) {
    CAPTURE(at);
    CHECK_THROWS_AS(sample.is_read_from(sample.file.substr(0, at)), Error);
    for (const char flip : {'\x01', '\x80'}) {
      std::string damaged = sample.file;
      damaged[at] ^= flip;
      bool same = true;
      try {
        same = sample.is_read_from(damaged);
      } catch (const Error& error) {
        CHECK(error.fault() == Fault::refused);
      }
      CHECK(same);
    }
  }
}

}  // namespace
}  // namespace hlod::hloc
