#include "compiler/backend/cpu/parameterized_kernel.h"

#include <map>
#include <utility>

#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::cpu {
namespace {

/// Finds the constants that should stay in the code, because LLVM does better when it knows them:
/// shift counts, divisors and the initial values of accumulators.
std::vector<bool> worth_knowing(const Nest& nest) {
  std::vector<bool> known(nest.nodes.size());
  for (const Accumulator& accumulator : nest.accumulators) known[accumulator.initial] = true;
  for (const Node& node : nest.nodes) {
    const bool shifts =
        node.op >= ScalarOp::shift_left && node.op <= ScalarOp::shift_right_arithmetic;
    const bool divides = node.op == ScalarOp::divide || node.op == ScalarOp::remainder;
    if (shifts || (divides && is_integer(node.type))) known[node.inputs[1]] = true;
  }
  return known;
}

}  // namespace

std::string ParameterizedKernel::fingerprint() const {
  const int settings[] = {
      layout.axis,         layout.width,        layout.vectors_are_units, layout.tiling.across,
      layout.tiling.lanes, layout.tiling.steps, layout.tiling.prefetches};
  return plan::fingerprint(nest).append(reinterpret_cast<const char*>(settings), sizeof settings);
}

ParameterizedKernel parameterize(const Nest& original, const VectorLayout& layout,
                                 std::vector<uint64_t>& immediates) {
  ParameterizedKernel kernel{original, layout, as_folds(original)};
  Nest& nest = kernel.nest;
  std::map<std::pair<int, Ints>, int> bases;
  for (Address& address : nest.addresses) {
    const int number = static_cast<int>(immediates.size());
    immediates.push_back(address.offset);
    const int base = bases.try_emplace({address.buffer, address.strides}, number).first->second;
    address.offset -= static_cast<int64_t>(immediates[base]);
    kernel.bases.push_back(base);
  }

  const std::vector<bool> known = worth_knowing(nest);
  for (size_t id = 0; id < nest.nodes.size(); ++id) {
    Node& node = nest.nodes[id];
    // A zero stays in the code, since it takes no register.
    if (node.op != ScalarOp::constant || known[id] || node.value == 0) continue;
    kernel.bases.push_back(static_cast<int>(nest.addresses.size()));
    nest.addresses.push_back({kImmediates, std::ssize(immediates), Ints(nest.axes())});
    immediates.push_back(std::exchange(node.value, nest.addresses.size() - 1));
    node.op = ScalarOp::load;
  }

  if (const std::vector<int> axes = layout.unit_axes(nest); !axes.empty()) {
    int64_t& outermost = nest.extents[axes.front()];
    // Two units stand for any number of whole ones.
    const int64_t length = layout.unit_length(axes.front());
    if (outermost % length == 0) outermost = 2 * length;
  }
  return kernel;
}

}  // namespace hlod::cpu
