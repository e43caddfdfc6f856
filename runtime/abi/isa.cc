#include "runtime/abi/isa.h"

#include <algorithm>
#include <cstdlib>

#include "support/error.h"

namespace hlod {
namespace {

Isa detect() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (!avx2) return Isa::portable;
  return avx512 ? Isa::avx512 : Isa::avx2;
}

Isa cap() {
  const char* setting = std::getenv("HLOD_MAX_ISA");
  if (!setting || !*setting) return Isa::avx512;
  if (const auto isa = isa_named(setting)) return *isa;
  fail(Fault::usage, "HLOD_MAX_ISA is '{}'; it takes portable, avx2 or avx512", setting);
}

}  // namespace

Isa host_isa() {
  static const Isa isa = std::min(detect(), cap());
  return isa;
}

}  // namespace hlod
