#include <bit>

#include "runtime/kernels/gemm/routines.h"
#include "tests/runtime/gemm/harness.h"

namespace hlod::test {
namespace {

constexpr int kDepth = 50, kColumns = 16;

/// Multiplies one row of words by a panel of them.
template <class T>
std::vector<uint32_t> multiply(const gemm::Routines<T>& routines, std::vector<uint32_t> words) {
  std::vector<uint32_t> sums(kColumns);
  const auto* row = reinterpret_cast<const T*>(words.data());
  for (int first = 0; first < kColumns; first += routines.lanes) {
    gemm::Tile<T> tile{.a = &row,
                       .a_step = 1,
                       .runs = 1,
                       .depth = kDepth,
                       .b = row + kDepth + first,
                       .b_step = kColumns,
                       .c = reinterpret_cast<T*>(sums.data()) + first,
                       .last_lanes = routines.lanes};
    routines.tiles[0][0](tile);
  }
  return sums;
}

TEST_CASE("words give the same bits with the processor's instructions and without") {
  Random random(1);
  std::vector<uint32_t> bytes, floats;
  for (int i = 0; i < kDepth * (1 + kColumns); ++i) {
    bytes.push_back(static_cast<uint32_t>(random.between(0, UINT32_MAX)));
    floats.push_back((bytes.back() & 0x83ff83ff) | 0x3c003c00);
  }
  std::vector<uint32_t> byte_sums(kColumns), float_sums(kColumns);
  for (int j = 0; j < kColumns; ++j) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k) {
      const int at = kDepth + k * kColumns + j;
      for (int shift = 0; shift < 32; shift += 8) {
        byte_sums[j] += (bytes[k] >> shift & 0xff) * static_cast<int8_t>(bytes[at] >> shift);
      }
      for (const int shift : {16, 0}) {
        sum += std::bit_cast<float>(floats[k] >> shift << 16) *
               std::bit_cast<float>(floats[at] >> shift << 16);
      }
    }
    float_sums[j] = std::bit_cast<uint32_t>(sum);
  }

  std::vector<const gemm::NarrowRoutineSet*> sets = {&gemm::portable_narrow_routines};
  if (host_isa() >= Isa::avx2) sets.push_back(&gemm::avx2_narrow_routines);
  if (host_isa() >= Isa::avx512) sets.push_back(&gemm::avx512_narrow_routines);
  if (__builtin_cpu_supports("avx512bf16")) sets.push_back(&gemm::native_narrow_routines);
  for (const gemm::NarrowRoutineSet* set : sets) {
    CHECK(multiply(set->byte_quads, bytes) == byte_sums);
    CHECK(multiply(set->bf16_pairs, floats) == float_sums);
  }
}

}  // namespace
}  // namespace hlod::test
