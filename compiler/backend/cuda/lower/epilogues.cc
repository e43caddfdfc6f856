// Has cuBLASLt add a bias to a product, or narrow it, while the sums are still in registers.

#include <map>

#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/plan/calls.h"
#include "runtime/abi/matmul.h"

namespace hlod::cuda {
namespace {

/// The nest of a generated call, read in terms of the plan's buffers.
struct NestCall {
  const Nest& nest;
  const Step& step;

  bool loads(const Node& node, BufferId buffer) const {
    if (node.op != ScalarOp::load) return false;
    const int argument = nest.addresses[node.value].buffer;
    return argument >= 0 && step.uses[argument].buffer == buffer;
  }

  /// Returns the address's buffer, if it has just these strides.
  std::optional<BufferId> buffer_at(uint64_t number, const Ints& strides) const {
    const Address& address = nest.addresses[number];
    const bool is_plain = address.buffer >= 0 && address.offset == 0 && address.terms.empty();
    if (!is_plain || address.strides != strides) return std::nullopt;
    return step.uses[address.buffer].buffer;
  }

  std::optional<BufferId> loaded(NodeId id, const Ints& strides) const {
    const Node& node = nest.nodes[id];
    return node.op == ScalarOp::load ? buffer_at(node.value, strides) : std::nullopt;
  }

  /// Whether the nest uses the buffer only to convert its elements to `type`.
  bool only_converts(BufferId buffer, ElementType type) const {
    const auto is_loaded = [&](NodeId id) { return loads(nest.nodes[id], buffer); };
    const auto uses_otherwise = [&](const Node& node) {
      return std::ranges::any_of(node.used(), is_loaded) &&
             (node.op != ScalarOp::convert || node.type != type);
    };
    const auto folds = [&](const Accumulator& each) {
      return is_loaded(each.initial) || is_loaded(each.next);
    };
    const auto has_other_type = [&](const Node& node) {
      return loads(node, buffer) && node.type != ElementType::f32;
    };
    return std::ranges::none_of(nest.nodes, uses_otherwise) &&
           std::ranges::none_of(nest.nodes, has_other_type) &&
           std::ranges::none_of(nest.stores, is_loaded, &Store::node) &&
           std::ranges::none_of(nest.totals, is_loaded, &Store::node) &&
           std::ranges::none_of(nest.accumulators, folds);
  }
};

class EpilogueFuser {
 public:
  explicit EpilogueFuser(plan::Plan& plan) : plan_(plan) {}

  /// Gives a product the work of the next step, if that is all that the step does.
  void absorb_followers(Block& block) {
    Block fused;
    for (Step& step : block) {
      for (Block& inner : step.blocks) absorb_followers(inner);
      if (fused.empty() || !absorb(fused.back(), step)) fused.push_back(std::move(step));
    }
    block = std::move(fused);
  }

  /// Has a product store 16 bits, if that is all that its readers keep of a sum.
  void narrow_results() {
    plan::for_each_step(plan_.entry, [&](Step& product) {
      if (!is_plain_product(product)) return;
      const ElementType type = factor_type(plan_.kernels[product.kernel].spec.matmul());
      const BufferId sums = product.uses[2].buffer;
      const auto allows_it = [&](const Step* user) {
        const plan::Kernel& kernel = plan_.kernels[user->kernel];
        const auto writes = [&](const plan::Use& use) { return use.buffer == sums && use.writes; };
        return user == &product || (kernel.generated && std::ranges::none_of(user->uses, writes) &&
                                    NestCall{*kernel.nest, *user}.only_converts(sums, type));
      };
      if (byte_size(type) != 2 || !std::ranges::all_of(users_[sums], allows_it)) return;
      plan_.buffers[sums].bytes /= 2;
      plan_.buffers[sums].shape = nullptr;
      for (Step* user : users_[sums]) {
        if (user != &product) load_narrow(*user, sums, type);
      }
      add_epilogue(product, product.uses, /*narrows=*/true);
    });
  }

  void find_users() {
    users_.clear();
    plan::for_each_step(plan_.entry, [&](Step& step) {
      if (step.kind != Step::Kind::call) return;
      for (const plan::Use& use : step.uses) users_[use.buffer].push_back(&step);
    });
  }

 private:
  bool is_plain_product(const Step& step) const {
    if (step.kind != Step::Kind::call) return false;
    const plan::Kernel& kernel = plan_.kernels[step.kernel];
    return kernel.spec.has_matmul() && !kernel.on_host && !kernel.spec.matmul().has_epilogue() &&
           plan_.buffers[step.uses[2].buffer].space == proto::Place::SCRATCH;
  }

  bool absorb(Step& product, const Step& next) {
    if (!is_plain_product(product) || next.kind != Step::Kind::call ||
        !plan_.kernels[next.kernel].generated) {
      return false;
    }
    const proto::Matmul& spec = plan_.kernels[product.kernel].spec.matmul();
    const BufferId sums = product.uses[2].buffer;
    const Nest& nest = plan_.kernels[next.kernel].nest.value();
    if (nest.stores.size() != 1 || nest.axes() == 0 || nest.parallel_axes != nest.axes() ||
        nest.points() != spec.batch(0) * spec.m() * spec.n()) {
      return false;
    }
    const NestCall call{nest, next};
    const Ints dense = row_major_strides(nest.extents);
    const std::optional<BufferId> result = call.buffer_at(nest.stores[0].address, dense);
    if (!result || (*result != sums && users_[sums].size() != 2)) return false;

    std::vector<plan::Use> uses = {product.uses[0], product.uses[1], {*result, true}};
    const Node& value = nest.nodes[nest.stores[0].node];
    const auto is_sum = [&](NodeId id) {
      return nest.nodes[id].type == static_cast<ElementType>(spec.type()) &&
             call.loaded(id, dense) == sums;
    };
    const bool narrows = value.op == ScalarOp::convert && value.type == factor_type(spec) &&
                         byte_size(value.type) == 2 && is_sum(value.inputs[0]);
    if (!narrows) {
      if (value.op != ScalarOp::add || value.type != ElementType::f32 || spec.batch(0) != 1 ||
          nest.extents.back() != spec.n()) {
        return false;
      }
      Ints along_columns(nest.axes());
      along_columns.back() = 1;
      const int side = is_sum(value.inputs[0]) ? 1 : 0;
      const std::optional<BufferId> bias = call.loaded(value.inputs[side], along_columns);
      if (!bias || bias == sums || !is_sum(value.inputs[1 - side])) return false;
      uses.push_back({*bias});
    }
    // A nest may write over what it reads, but a product may not.
    if (std::ranges::count(uses, *result, &plan::Use::buffer) > 1) return false;
    add_epilogue(product, std::move(uses), narrows);
    return true;
  }

  void add_epilogue(Step& product, std::vector<plan::Use> uses, bool narrows) {
    plan::Kernel kernel = plan_.kernels[product.kernel];
    proto::Matmul::Epilogue& epilogue = *kernel.spec.mutable_matmul()->mutable_epilogue();
    epilogue.set_adds_bias(!narrows);
    epilogue.set_narrows(narrows);
    product = calls_.library(std::move(kernel), std::move(uses), 1);
  }

  /// The step keeps its uses, since it touches the same elements as before.
  void load_narrow(Step& reader, BufferId sums, ElementType type) {
    Nest nest = plan_.kernels[reader.kernel].nest.value();
    const NestCall call{nest, reader};
    for (Node& node : nest.nodes) {
      if (call.loads(node, sums)) node.type = type;
      if (node.op == ScalarOp::convert && call.loads(nest.nodes[node.inputs[0]], sums)) {
        node.op = ScalarOp::bitcast;
      }
    }
    std::vector<BufferId> buffers;
    for (const plan::Use& use : reader.uses) buffers.push_back(use.buffer);
    reader.kernel = calls_.nest(std::move(nest), buffers, 1).kernel;
    plan_.kernels[reader.kernel].generated = true;
  }

  plan::Plan& plan_;
  plan::CallMaker calls_{plan_};
  std::map<BufferId, std::vector<Step*>> users_;
};

}  // namespace

void fuse_epilogues(plan::Plan& plan) {
  EpilogueFuser fuser(plan);
  fuser.find_users();
  fuser.absorb_followers(plan.entry);
  fuser.find_users();  // The steps have moved.
  fuser.narrow_results();
}

}  // namespace hlod::cuda
