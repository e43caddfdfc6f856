// Fourier transforms, with each kind of radix and each way of filling the vectors.

#include "tests/runtime/kernels/support.h"

namespace hlod::testing {
namespace {

using enum ElementType;

std::string fft_error(std::string_view kind, const ArrayType& from, const ArrayType& to,
                      std::string_view lengths) {
  const Arrays inputs = {drawn(from.element, from.dims, normal_numbers)};
  const std::string root =
      fmt::format("{} fft(a), fft_type={}, fft_length={{{}}}", to_string(to), kind, lengths);
  return error_of(module_of("", inputs, root), inputs);
}

TEST_CASE("lines of any length are transformed, in bundles and alone") {
  const ElementType type = GENERATE(c64, c128);
  const auto [lines, length] = GENERATE(table<int64_t, int64_t>({{17, 2},
                                                                 {19, 11 * 4},
                                                                 {5, 13 * 3},
                                                                 {25, 127},
                                                                 {6, 131},
                                                                 {1, 17 * 19},
                                                                 {2, 11 * 11 * 2},
                                                                 {1, 512},
                                                                 {3, 139},
                                                                 {1, 26}}));
  CAPTURE(info(type).name, lines, length);
  const ArrayType whole{type, {lines, length}}, half{type, {lines, length + 1}};
  const ArrayType real{component_type(type), {lines, 2 * length}};
  CHECK(fft_error("FFT", whole, whole, std::to_string(length)) == "");
  CHECK(fft_error("IFFT", whole, whole, std::to_string(length)) == "");
  CHECK(fft_error("RFFT", real, half, std::to_string(2 * length)) == "");
  CHECK(fft_error("IRFFT", half, real, std::to_string(2 * length)) == "");
}

TEST_CASE("lines that lie across memory are transformed") {
  const Ints dims = GENERATE(Ints{3, 23, 21}, Ints{1, 143, 2});
  const ArrayType type{GENERATE(c64, c128), dims};
  CHECK(fft_error("FFT", type, type, fmt::format("{},{}", dims[1], dims[2])) == "");
}

}  // namespace
}  // namespace hlod::testing
