#include "runtime/exec/overlap.h"

#include <algorithm>
#include <cstdint>

namespace hlod {

std::vector<int> find_overlaps(std::span<const Extent> extents) {
  struct Interval {
    uintptr_t begin, end;
    int number;
  };
  std::vector<Interval> sorted;
  sorted.reserve(extents.size());
  for (int i = 0; i < std::ssize(extents); ++i) {
    const auto begin = reinterpret_cast<uintptr_t>(extents[i].data());
    if (!extents[i].empty()) sorted.push_back({begin, begin + extents[i].size(), i});
  }
  std::ranges::sort(sorted, {}, &Interval::begin);

  std::vector<int> overlaps(extents.size(), kAlone);
  for (auto first = sorted.begin(), last = first; first != sorted.end(); first = last) {
    // Each interval from `first` to `last` overlaps an earlier one of them.
    uintptr_t reached = first->end;
    while (++last != sorted.end() && last->begin < reached) reached = std::max(reached, last->end);
    if (last - first == 2 && first[0].begin == first[1].begin && first[0].end == first[1].end) {
      overlaps[first[0].number] = first[1].number;
      overlaps[first[1].number] = first[0].number;
    } else if (last - first > 1) {
      for (const Interval& each : std::span(first, last)) overlaps[each.number] = kEntangled;
    }
  }
  return overlaps;
}

}  // namespace hlod
