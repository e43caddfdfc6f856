// Reads arguments from NumPy's .npz files, and writes results to them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/abi/array_type.h"
#include "runtime/cpu/memory.h"

namespace hlod::hloc {

/// Reads arr_0, arr_1 and so on from a file of numpy.savez or savez_compressed, as the arguments
/// for `parameters`. The file must hold nothing else. Each array's type is checked before its
/// memory is allocated, so a file cannot make this allocate more than the run needs.
std::vector<Memory> read_npz(std::string_view file, std::span<const ArrayType> parameters);

/// Returns the file that numpy.savez would write for these arrays.
std::string write_npz(std::span<const ArrayType> types, std::span<const std::byte* const> arrays);

}  // namespace hlod::hloc
