#include "proto/fixed.h"

#include "support/error.h"
#include "support/numbers.h"

namespace hlod {

std::vector<int> parse_fixed(std::string_view text) {
  constexpr int kMostPositions = 1 << 20;
  std::string_view rest = text;
  const auto take = [&](char mark) {
    const bool is_next = rest.starts_with(mark);
    if (is_next) rest.remove_prefix(1);
    return is_next;
  };
  const auto require = [&](bool is_well_formed) {
    if (is_well_formed) return;
    fail(Fault::usage,
         "the fixed arguments are positions below {}, such as 0,2-5, and not '{:.80}'",
         kMostPositions, text);
  };
  std::vector<int> positions;
  do {
    const int first = consume_number<int>(rest).value_or(-1);
    const int last = take('-') ? consume_number<int>(rest).value_or(-1) : first;
    require(first >= 0 && first <= last && last < kMostPositions &&
            std::ssize(positions) + last - first < kMostPositions);
    for (int position = first; position <= last; ++position) positions.push_back(position);
  } while (take(','));
  require(rest.empty());
  return positions;
}

std::string fixed_to_string(std::span<const int> positions) {
  std::string text;
  for (size_t first = 0, last = 0; first < positions.size(); first = ++last) {
    while (last + 1 < positions.size() && positions[last + 1] - 1 == positions[last]) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", positions[first]);
    if (last > first) text += fmt::format("-{}", positions[last]);
  }
  return text.empty() ? "none" : text;
}

}  // namespace hlod
