#include "compiler/backend/cuda/kernel.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "compiler/backend/cuda/joining.h"
#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::cuda {
namespace {

using plan::Step;
using Actions = std::vector<Action>;

/// A kernel of few blocks gets a thread for each point, and one of many blocks a thread for each
/// vector.
int threads_for(const plan::Plan& plan, const Step& pipeline) {
  int64_t points = 1;
  size_t nodes = 0;
  plan::for_each_step(pipeline.blocks[0], [&](const Step& step) {
    if (step.kind != Step::Kind::call) return;
    const Nest& nest = *plan.kernels[step.kernel].nest;
    points = std::max(points, nest.points() / pipeline.parts);
    nodes += nest.nodes.size();
  });
  // A block's threads share 65,536 registers.
  const int64_t most = nodes <= 100 ? 1024 : nodes <= 300 ? 512 : 256;
  const int64_t wanted =
      std::bit_ceil<uint64_t>(pipeline.parts < kEnoughBlocks ? points : points / 4);
  return static_cast<int>(std::clamp<int64_t>(wanted, kWarp, most));
}

class LaunchMaker {
 public:
  explicit LaunchMaker(const plan::Plan& plan) : plan_(plan) {}

  Launch alone(const Step& call) && {
    Stage stage = stage_of(call);
    move_offsets_into_pointers(stage.nest);
    const auto [threads, points] = block_shape(stage);
    stage.lay_out(threads, points);
    launch_.blocks = (stage.nest.parallel_points() + points - 1) / points;
    launch_.kernel.threads = threads;
    launch_.kernel.actions.push_back({Action::Kind::stage, std::move(stage)});
    return std::move(launch_);
  }

  Launch joined(const Step& pipeline) && {
    launch_.blocks = pipeline.parts;
    launch_.kernel.threads = threads_for(plan_, pipeline);
    launch_.kernel.shared_bytes = pipeline.local_bytes;
    launch_.kernel.actions = actions_of(pipeline.blocks[0]);
    return std::move(launch_);
  }

 private:
  Actions actions_of(const plan::Block& block) {
    Actions actions;
    // For each buffer used since the last barrier, whether it was written.
    std::map<plan::BufferId, bool> written;
    const auto conflicts = [&](const plan::Use& use) {
      const auto earlier = written.find(use.buffer);
      return earlier != written.end() && (earlier->second || use.writes);
    };
    for (const Step& step : block) {
      const bool is_call = step.kind == Step::Kind::call;
      if (is_call ? std::ranges::any_of(step.uses, conflicts) : !written.empty()) {
        actions.push_back({Action::Kind::barrier});
        written.clear();
      }
      if (!is_call) {
        actions.push_back(control(step));
        continue;
      }
      for (const plan::Use& use : step.uses) written[use.buffer] |= use.writes;
      Stage stage = stage_of(step);
      stage.lay_out(launch_.kernel.threads, stage.nest.parallel_points() / launch_.blocks);
      actions.push_back({Action::Kind::stage, std::move(stage)});
    }
    return actions;
  }

  /// Makes the action of a loop or a branch. Each of its blocks ends in a barrier.
  Action control(const Step& step) {
    Action action{Action::Kind::repeat, {}, step.trips.value_or(0)};
    if (!step.trips) {
      action.kind = step.kind == Step::Kind::loop ? Action::Kind::loop : Action::Kind::branch;
      action.number = slot_of(step.uses[0].buffer);
    }
    for (const plan::Block& block : std::span(step.blocks).subspan(step.trips ? 1 : 0)) {
      action.blocks.emplace_back(actions_of(block)).push_back({Action::Kind::barrier});
    }
    return action;
  }

  Stage stage_of(const Step& call) {
    Stage stage(*plan_.kernels[call.kernel].nest);
    Nest& nest = stage.nest;
    for (Address& address : nest.addresses) {
      if (address.buffer >= 0) address.buffer = slot_of(call.uses[address.buffer].buffer);
    }
    for (Node& node : nest.nodes) {
      if (node.op != ScalarOp::constant || !is_float(node.type) || node.value == 0) continue;
      nest.addresses.push_back({kImmediates, launch_.kernel.immediates++, Ints(nest.axes())});
      launch_.immediates.push_back(std::exchange(node.value, nest.addresses.size() - 1));
      node.op = ScalarOp::load;
    }
    return stage;
  }

  int slot_of(plan::BufferId id) {
    Kernel& kernel = launch_.kernel;
    const auto [entry, is_new] = slots_.emplace(id, kernel.slots.size());
    if (!is_new) return entry->second;
    if (const plan::Buffer& buffer = plan_.buffers[id]; buffer.space == proto::Place::LOCAL) {
      kernel.slots.push_back({-1, buffer.at, launch_.blocks > 1 ? buffer.part_bytes : 0});
    } else {
      kernel.slots.push_back({kernel.pointers++});
      launch_.pointers.push_back({id});
    }
    return entry->second;
  }

  /// A pointer moves only by whole vectors, so it stays aligned.
  void move_offsets_into_pointers(Nest& nest) {
    constexpr int64_t kAlignment = 16;
    const std::vector<ElementType> types = address_types(nest);
    std::map<int, int64_t> moves;
    for (size_t i = 0; i < types.size(); ++i) {
      Address& address = nest.addresses[i];
      if (address.buffer < 0) continue;
      const int64_t size = byte_size(types[i]);
      const int64_t bytes =
          moves.emplace(address.buffer, address.offset * size / kAlignment * kAlignment)
              .first->second;
      launch_.pointers[address.buffer].offset = bytes;
      address.offset -= bytes / size;
    }
  }

  const plan::Plan& plan_;
  Launch launch_;
  std::map<plan::BufferId, int> slots_;
};

void describe(const Actions& actions, Ints& numbers, std::string& nests) {
  numbers.push_back(std::ssize(actions));
  for (const auto& [kind, stage, number, blocks] : actions) {
    numbers.insert(numbers.end(), {static_cast<int64_t>(kind), number, std::ssize(blocks)});
    for (const Actions& block : blocks) describe(block, numbers, nests);
    if (!stage) continue;
    nests += plan::fingerprint(stage->nest);
    numbers.insert(numbers.end(),
                   {std::ssize(nests), stage->limit.value_or(-1), stage->adds, stage->along_rows,
                    stage->points_per_block, stage->width, stage->lanes});
  }
}

}  // namespace

std::string Kernel::fingerprint() const {
  Ints numbers = {threads, pointers, immediates, shared_bytes, std::ssize(slots)};
  for (const Slot& slot : slots) {
    numbers.insert(numbers.end(), {slot.argument, slot.at, slot.part_bytes});
  }
  std::string nests;
  describe(actions, numbers, nests);
  return std::string(reinterpret_cast<const char*>(numbers.data()),
                     numbers.size() * sizeof(int64_t)) +
         nests;
}

Launch make_launch(const plan::Plan& plan, const Step& step) {
  return step.kind == Step::Kind::call ? LaunchMaker(plan).alone(step)
                                       : LaunchMaker(plan).joined(step);
}

}  // namespace hlod::cuda
