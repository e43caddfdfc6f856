#include "client/hloc/arrays/print.h"

#include <cmath>
#include <complex>
#include <numeric>

#include "tests/catch.h"

namespace hlod::hloc {
namespace {

using enum ElementType;

template <class T>
std::string text(const ArrayType& type, const std::vector<T>& values) {
  return to_text(type, reinterpret_cast<const std::byte*>(values.data()));
}

template <class T>
std::string json(const ArrayType& type, const std::vector<T>& values) {
  return to_json(type, reinterpret_cast<const std::byte*>(values.data()));
}

std::string counting(const Ints& dims) {
  std::vector<int32_t> values(product(dims));
  std::iota(values.begin(), values.end(), 0);
  return text({s32, dims}, values);
}

TEST_CASE("elements print as their type reads them") {
  CHECK(text<uint8_t>({pred, {2}}, {1, 0}) == "[ true false]");
  CHECK(text<uint8_t>({s4, {3}}, {0x07, 0x0f, 0xf8}) == "[ 7 -1 -8]");
  CHECK(text<uint8_t>({u4, {}}, {0xff}) == "15");
  CHECK(text<int64_t>({s64, {}}, {INT64_MIN}) == "-9223372036854775808");
  CHECK(text<uint64_t>({u64, {}}, {UINT64_MAX}) == "18446744073709551615");
  CHECK(text<float>({f32, {4}}, {0.1F, -0.0F, -NAN, -INFINITY}) == "[ 0.1 -0.0  nan -inf]");
  CHECK(text<uint16_t>({bf16, {}}, {encode_small_float(bf16, 0.1)}) == "0.1");
  CHECK(text<uint8_t>({f8e4m3fn, {}}, {0x7e}) == "448.0");
  CHECK(text<std::complex<float>>({c64, {2}}, {{1, 2}, {3, -4}}) == "[1.0+2.0j 3.0-4.0j]");
}

TEST_CASE("the text of every small float reads back as that float") {
  for (const TypeInfo& row : all_types()) {
    if (row.kind != TypeKind::floating || row.bits > 16) continue;
    std::vector<int> wrong;
    for (int bits = 0; bits < 1 << row.bits; ++bits) {
      const double read = std::stod(text<uint16_t>({row.type, {}}, {static_cast<uint16_t>(bits)}));
      const bool same = std::isnan(read) ? std::isnan(decode_small_float(row.type, bits))
                                         : encode_small_float(row.type, read) == bits;
      if (!same) wrong.push_back(bits);
    }
    CAPTURE(row.name, wrong);
    CHECK(wrong.empty());
  }
}

TEST_CASE("arrays print in rows and columns") {
  CHECK(counting({}) == "0");
  CHECK(counting({3, 0}) == "[]");
  CHECK(counting({2, 2, 3}) == "[[[ 0  1  2]\n  [ 3  4  5]]\n\n [[ 6  7  8]\n  [ 9 10 11]]]");
  CHECK(text<float>({f32, {3, 1}}, {0.125, -10.5, NAN}) == "[[  0.125]\n [-10.5  ]\n [    nan]]");
  CHECK_THAT(counting({40}), ContainsSubstring("31 32\n 33 34"));
}

TEST_CASE("large arrays are elided") {
  CHECK(counting({1000}).find("...") == std::string::npos);
  CHECK(counting({1001}) == "[   0    1    2 ...  998  999 1000]");
  CHECK(
      counting({1000, 2}) ==
      "[[   0    1]\n [   2    3]\n [   4    5]\n ...\n [1994 1995]\n [1996 1997]\n [1998 1999]]");
  CHECK(counting(Ints(20, 2)).size() < 20'000);
}

TEST_CASE("JSON holds every element") {
  CHECK(json<int8_t>({s8, {2, 2}}, {1, -2, 3, 4}) == "[[1, -2], [3, 4]]");
  CHECK(json<uint8_t>({pred, {}}, {1}) == "true");
  CHECK(json<double>({f64, {3}}, {1, NAN, -INFINITY}) == R"([1.0, "NaN", "-Infinity"])");
  CHECK(json<std::complex<double>>({c128, {1}}, {{0.5, INFINITY}}) == R"([[0.5, "Infinity"]])");
  CHECK(json<float>({f32, {1'000'000'000, 0}}, {}) == "[]");
}

}  // namespace
}  // namespace hlod::hloc
