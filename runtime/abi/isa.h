#pragma once

#include <optional>
#include <string_view>

namespace hlod {

/// The instruction sets that code comes in: x86-64 levels 1, 3 and 4. Each includes those before
/// it.
enum class Isa { portable, avx2, avx512 };

std::string_view name(Isa isa);
/// The instruction set of a resolved target, such as "cpu:avx2".
std::optional<Isa> isa_of_target(std::string_view target);

/// The best that this machine runs, capped by HLOD_MAX_ISA.
Isa host_isa();

}  // namespace hlod
