// Links each kernel at compile time, so that the runtime needs no loader.
#pragma once

#include <string>
#include <string_view>

namespace hlod::cpu {

/// Turns an ELF object with one function and its constants into position-independent bytes that
/// begin with the function.
std::string link(std::string_view object);

}  // namespace hlod::cpu
