#include "compiler/backend/cpu/reused_operands.h"

#include <algorithm>
#include <map>

#include "compiler/backend/cpu/vector_layout.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/plan/calls.h"
#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::cpu {
namespace {

/// A copy is worth trying if each element is read this often, and it stays in the L2 cache.
constexpr int64_t kFewestReads = 32, kMostCopiedBytes = 128 << 10;
/// A smaller nest would gain less than a copy costs to compile.
constexpr int64_t kFewestPoints = 1 << 18;
constexpr double kClearGain = 0.75;

/// A nest whose last buffers are copies, and the nests that make those.
struct Transposition {
  struct Copy {
    Nest nest;  ///< It reads buffer 0, and writes buffer 1.
    int source;
  };

  Nest nest;
  int first_copy;  ///< The number of its buffer.
  std::vector<Copy> copies;
};

bool is_written(const Nest& nest, int buffer) {
  const auto writes = [&](const Store& to) { return nest.addresses[to.address].buffer == buffer; };
  return std::ranges::any_of(nest.stores, writes) || std::ranges::any_of(nest.totals, writes);
}

/// Has each small, reused operand read from a copy in which neighbours along `axis` are adjacent.
Transposition with_copies_along(const Nest& nest, int axis) {
  Transposition result{nest, 0};
  for (const Address& address : nest.addresses) {
    result.first_copy = std::max(result.first_copy, address.buffer + 1);
  }
  for (Node& node : result.nest.nodes) {
    if (node.op != ScalarOp::load) continue;
    const Address from = nest.addresses[node.value];
    const int64_t stride = from.strides[axis];
    if (stride == 0 || stride == 1 || !from.terms.empty() || is_written(nest, from.buffer))
      continue;
    Ints axes;
    for (int other = 0; other < nest.axes(); ++other) {
      if (other != axis && from.strides[other] != 0) axes.push_back(other);
    }
    axes.push_back(axis);
    const Ints extents = picked(nest.extents, axes), dense = row_major_strides(extents);
    if (product(extents) > nest.points() / kFewestReads ||
        product(extents) * byte_size(node.type) > kMostCopiedBytes) {
      continue;
    }

    plan::NestBuilder copy;
    copy.nest().extents = extents;
    copy.nest().parallel_axes = static_cast<int>(extents.size());
    const NodeId element = copy.load(node.type, {0, from.offset, picked(from.strides, axes)});
    copy.nest().stores.push_back({element, copy.address({1, 0, dense})});

    Address to{result.first_copy + static_cast<int>(result.copies.size()), 0, Ints(nest.axes())};
    for (size_t i = 0; i < axes.size(); ++i) to.strides[axes[i]] = dense[i];
    node.value = result.nest.addresses.size();
    result.nest.addresses.push_back(std::move(to));
    result.copies.push_back({copy.finish(), from.buffer});
  }
  return result;
}

std::optional<Transposition> best_transposition(const Nest& nest, Isa isa) {
  std::optional<Transposition> best;
  if (nest.points() < kFewestPoints || nest.axes() < 2) return best;
  std::optional<double> to_beat;
  for (const int axis : {nest.parallel_axes - 1, nest.axes() - 1}) {
    if (axis < 0) continue;
    Transposition tried = with_copies_along(nest, axis);
    if (tried.copies.empty()) continue;
    if (!to_beat) to_beat = kClearGain * cost_of_best_layout(nest, isa);
    if (const double cost = cost_of_best_layout(tried.nest, isa); cost < *to_beat) {
      to_beat = cost;
      best = std::move(tried);
    }
  }
  return best;
}

class Transposer {
 public:
  Transposer(plan::Plan& plan, Isa isa) : plan_(plan), isa_(isa), calls_(plan) {}

  void run() && {
    rewrite(plan_.entry, 1);
    for (const auto& [kernel, transposition] : by_kernel_) {
      if (transposition) plan_.kernels[kernel] = {};
    }
  }

 private:
  const Transposition* transposition_for(const plan::Step& step) {
    if (step.kind != plan::Step::Kind::call) return nullptr;
    const auto [entry, is_new] = by_kernel_.try_emplace(step.kernel);
    std::optional<Transposition>& found = entry->second;
    if (const std::optional<Nest>& nest = plan_.kernels[step.kernel].nest; nest && is_new) {
      found = best_transposition(*nest, isa_);
    }
    return found ? &*found : nullptr;
  }

  void rewrite(plan::Block& block, double times) {
    plan::Block rewritten;
    for (plan::Step& step : block) {
      for (plan::Block& inner : step.blocks) rewrite(inner, times * step.likely_trips());
      const Transposition* transposition = transposition_for(step);
      if (!transposition) {
        rewritten.push_back(std::move(step));
        continue;
      }
      std::vector<plan::BufferId> buffers;
      for (const plan::Use& use : step.uses) buffers.push_back(use.buffer);
      buffers.resize(transposition->first_copy);
      for (const auto& [copy, source] : transposition->copies) {
        buffers.push_back(static_cast<plan::BufferId>(plan_.buffers.size()));
        plan_.buffers.push_back({copy.points() * byte_size(copy.nodes.back().type)});
        const plan::BufferId both[] = {buffers[source], buffers.back()};
        rewritten.emplace_back(calls_.nest(copy, both, times)).source = step.source;
      }
      plan::NestBuilder b;
      b.nest() = transposition->nest;
      rewritten.emplace_back(calls_.nest_on_some(b.finish(), buffers, times)).source = step.source;
    }
    block = std::move(rewritten);
  }

  plan::Plan& plan_;
  Isa isa_;
  plan::CallMaker calls_;
  std::map<plan::KernelId, std::optional<Transposition>> by_kernel_;
};

}  // namespace

void transpose_reused_operands(plan::Plan& plan, Isa isa) { Transposer(plan, isa).run(); }

}  // namespace hlod::cpu
