// The fixed arguments of a compile, as users write them: "0,2-5".
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hlod {

/// Returns the positions in the order of the text. Other text is a usage error.
std::vector<int> parse_fixed(std::string_view text);

/// Returns "none" if there are no positions.
std::string fixed_to_string(std::span<const int> positions);

}  // namespace hlod
