#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/abi/array_type.h"
#include "runtime/cpu/memory.h"

namespace hlod::hloc {

/// Reads arr_0, arr_1... of what numpy.savez or savez_compressed wrote, as the arguments for
/// `parameters`. The file must hold those and nothing else. An array's type is checked before its
/// memory is taken, so no file can claim more than the run needs.
std::vector<Memory> read_npz(std::string_view file, std::span<const ArrayType> parameters);

/// The file that numpy.savez would write for these arrays.
std::string write_npz(std::span<const ArrayType> types, std::span<const std::byte* const> arrays);

}  // namespace hlod::hloc
