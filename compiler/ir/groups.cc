#include "compiler/ir/groups.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ir/bounds.h"
#include "compiler/ir/dim_lists.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

int64_t count_devices(IntSpan dims) {
  if (dims.size() > kMaxRank) refuse("replica_groups has more than {} dimensions", kMaxRank);
  int64_t count = 1;
  for (const int64_t size : dims) {
    if (size < 1) refuse("a size in replica_groups must be positive, but is {}", size);
    if (size > kMaxGroupMembers / count) {
      refuse("replica_groups has more than the limit of {} members", kMaxGroupMembers);
    }
    count *= size;
  }
  return count;
}

}  // namespace

Ints transposed_iota(IntSpan dims, IntSpan order) {
  Ints members = counting(count_devices(dims));
  if (order.empty()) return members;
  if (!std::ranges::is_permutation(counting(std::ssize(dims)), order)) {
    refuse("the transpose in replica_groups must name each of its {} dimensions once", dims.size());
  }
  const Ints strides = row_major_strides(dims);
  for (int64_t& member : members) {
    int64_t rest = std::exchange(member, 0);
    for (auto d = order.rbegin(); d != order.rend(); rest /= dims[*d++]) {
      member += rest % dims[*d] * strides[*d];
    }
  }
  return members;
}

Groups equal_groups(int64_t count, int64_t size, IntSpan members) {
  if (count_devices(Ints{count, size}) != std::ssize(members)) {
    refuse("replica_groups cannot make {} groups of {} from {}", count, size, members.size());
  }
  Groups groups;
  for (auto at = members.begin(); at != members.end(); at += size)
    groups.emplace_back(at, at + size);
  return groups;
}

Groups MeshGroups::groups() const {
  const int64_t total = count_devices(axes);
  if (!devices.empty() && std::ssize(devices) != total) {
    refuse("the mesh in replica_groups has {} places but {} devices", total, devices.size());
  }
  // Think of a device's position as a mixed-radix number with a digit for each axis. A span is then
  // a range of digits, which two products of the leading sizes delimit.
  std::vector<std::pair<int64_t, int64_t>> ranges;
  std::set<int64_t> cuts = {1, total};
  for (const Span& span : spans) {
    if (span.axis < 0 || span.axis >= std::ssize(axes)) refuse("the mesh has no such axis");
    const int64_t size = span.size.value_or(axes[span.axis]);
    if (axes[span.axis] % count_devices(Ints{span.before, size}) != 0) {
      refuse("a sub-axis in replica_groups does not divide its axis");
    }
    const int64_t from = product(IntSpan(axes).first(span.axis)) * span.before;
    ranges.emplace_back(from, from * size);
    cuts.insert({from, from * size});
  }
  Ints factors, within;
  for (auto cut = std::next(cuts.begin()); cut != cuts.end(); ++cut) {
    if (*cut % *std::prev(cut) != 0) refuse("the axes in replica_groups overlap");
    factors.push_back(*cut / *std::prev(cut));
  }
  for (const auto& [from, to] : ranges) {
    for (auto cut = cuts.find(from); *cut < to; ++cut) {
      const int64_t factor = std::distance(cuts.begin(), cut);
      if (contains(within, factor)) refuse("the axes in replica_groups overlap");
      within.push_back(factor);
    }
  }
  const Ints across = other_dims(static_cast<int>(factors.size()), within);
  const Ints places = transposed_iota(factors, joined({across, within}));
  const int64_t size = product(picked(factors, within));
  return equal_groups(total / size, size, devices.empty() ? places : picked(devices, places));
}

void set_groups(Attributes& attributes, const Groups& groups) {
  Ints members, sizes;
  for (const Ints& group : groups) {
    members.insert(members.end(), group.begin(), group.end());
    sizes.push_back(std::ssize(group));
  }
  if (sizes == Ints{0}) sizes.clear();  // A single empty group stands for all replicas too.
  attributes.set(Attr::group_members, std::move(members));
  attributes.set(Attr::group_sizes, std::move(sizes));
}

Groups groups_of(const Attributes& attributes) {
  Groups groups;
  auto at = attributes.list(Attr::group_members).begin();
  for (const int64_t size : attributes.list(Attr::group_sizes)) {
    groups.emplace_back(at, at + size);
    at += size;
  }
  return groups;
}

bool is_collective(Op op) {
  return op == Op::all_reduce || op == Op::all_gather || op == Op::reduce_scatter ||
         op == Op::all_to_all || op == Op::collective_permute || op == Op::collective_broadcast;
}

IdKind id_kind(Op op, const Attributes& attributes) {
  if (attributes.number(Attr::device_ids) != 0) return IdKind::device;
  if (attributes.number(Attr::across_partitions) == 0) return IdKind::replica;
  const bool spans_both = op == Op::all_reduce || op == Op::all_gather || op == Op::reduce_scatter;
  return spans_both ? IdKind::whole_replica : IdKind::partition;
}

}  // namespace hlod::hlo
