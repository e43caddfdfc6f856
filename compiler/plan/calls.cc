#include "compiler/plan/calls.h"

#include <fmt/format.h>

#include <map>
#include <numeric>

#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::plan {

int64_t local_parts(IntSpan extents, IntSpan strides, int64_t elements) {
  int64_t parts = 1;
  // An axis that spans the array leaves the others only one stride to stay in bounds in.
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) continue;
    if (strides[axis] * extents[axis] != elements) break;
    parts *= extents[axis];
    elements = strides[axis];
  }
  return parts;
}

Step CallMaker::nest(Nest nest, std::span<const BufferId> buffers, double calls) {
  std::vector<Use> uses;
  for (const BufferId buffer : buffers)
    uses.push_back({buffer, false, 0, nest.accumulators.empty()});

  const IntSpan parallel = IntSpan(nest.extents).first(nest.parallel_axes);
  const Ints dense = row_major_strides(nest.extents);
  const auto touch = [&](NodeId node, const Address& address, bool writes) {
    if (address.buffer < 0) return;  // It means something else to the target.
    Use& use = uses[address.buffer];
    const int64_t elements = plan_.buffers[use.buffer].bytes / byte_size(nest.nodes[node].type);
    const bool linear = address.terms.empty();
    use.writes |= writes;
    use.parts = std::gcd(use.parts, linear ? local_parts(parallel, address.strides, elements) : 1);
    use.pointwise &= linear && address.strides == dense && elements == nest.points();
  };
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    if (nest.nodes[id].op == ScalarOp::load) touch(id, nest.addresses[nest.nodes[id].value], false);
  }
  for (const Store& store : nest.stores) touch(store.node, nest.addresses[store.address], true);
  for (const Store& store : nest.totals) touch(store.node, nest.addresses[store.address], true);

  std::string identity = fingerprint(nest);
  Kernel kernel{.parts = nest.parallel_points(),
                .cycles = (nest.points() + 15) / 16 * cycles_per_vector(nest)};
  kernel.nest = std::move(nest);
  return call(std::move(identity), std::move(kernel), std::move(uses), calls);
}

Step CallMaker::nest_on_some(Nest nest, std::span<const BufferId> buffers, double calls) {
  std::map<int, int> numbers;
  std::vector<BufferId> used;
  for (Address& address : nest.addresses) {
    if (address.buffer == kNoBuffer) continue;
    const auto [entry, is_new] = numbers.emplace(address.buffer, used.size());
    if (is_new) used.push_back(buffers[address.buffer]);
    address.buffer = entry->second;
  }
  return this->nest(std::move(nest), used, calls);
}

Step CallMaker::library(Kernel kernel, std::vector<Use> uses, double calls) {
  // A handler may keep state for each place that calls it, so foreign calls share no kernel. On a
  // GPU, the name says whether a product may round its factors.
  std::string identity =
      kernel.spec.has_foreign_call()
          ? "foreign " + std::to_string(plan_.kernels.size())
          : fmt::format("library {} {}", kernel.name, kernel.spec.SerializeAsString());
  return call(std::move(identity), std::move(kernel), std::move(uses), calls);
}

Step CallMaker::copy(BufferId from, BufferId to) {
  const int64_t bytes = plan_.buffers[to].bytes;
  Kernel kernel{.parts = bytes, .cycles = bytes / 8};
  kernel.spec.mutable_copy()->set_bytes(bytes);
  return library(std::move(kernel), {{from, false, bytes, true}, {to, true, bytes, true}}, 0);
}

Step CallMaker::call(std::string fingerprint, Kernel kernel, std::vector<Use> uses, double calls) {
  const auto [entry, is_new] = kernels_.emplace(std::move(fingerprint), plan_.kernels.size());
  if (is_new) plan_.kernels.push_back(std::move(kernel));
  plan_.kernels[entry->second].calls += calls;
  return {Step::Kind::call, entry->second, std::move(uses)};
}

}  // namespace hlod::plan
