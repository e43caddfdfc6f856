// Builds a plan from a module. For each computation it fuses, makes a step for each group, library
// call, loop and branch, schedules those steps, and removes the copies that turn out not to be
// needed.

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "compiler/plan/calls.h"
#include "compiler/plan/fusion/group_lowering.h"
#include "compiler/plan/fusion/group_pattern.h"
#include "compiler/plan/library/foreign_lowering.h"
#include "compiler/plan/library/library_lowering.h"
#include "compiler/plan/library/nan_checks.h"
#include "compiler/plan/library/replica_lowering.h"
#include "compiler/plan/memory/branch_state.h"
#include "compiler/plan/memory/coalescer.h"
#include "compiler/plan/memory/schedule.h"
#include "compiler/plan/op_class.h"
#include "compiler/plan/planning.h"
#include "compiler/plan/trip_count.h"
#include "support/error.h"

namespace hlod::plan {
namespace {

using hlo::Id;
using hlo::Instruction;
using hlo::Op;
using Buffers = std::vector<BufferId>;

constexpr BufferId kNoBufferYet = -1;
/// A computation is planned once for each loop or branch that runs it, which can multiply.
constexpr size_t kMostBuffers = 30'000'000;

/// The call that groups of one pattern become. Its values are positions in that pattern.
struct PatternCall {
  Step step;
  std::vector<Value> values;
};

/// What the blocks of one module share.
struct Context {
  const hlo::Module& module;
  FusionMode fusion_mode;
  bool check_nan;
  Plan plan;
  CallMaker calls{plan};
  Coalescer coalescer{plan, calls};
  std::map<int64_t, BufferId> literals;
  PatternFinder patterns{module};
  std::unordered_map<std::string, PatternCall> calls_by_pattern;
  std::vector<uint32_t> first_sources;  ///< Each computation's first Step::source.

  BufferId next_buffer() const { return static_cast<BufferId>(plan.buffers.size()); }

  BufferId add(Buffer buffer) {
    if (plan.buffers.size() == kMostBuffers) {
      refuse("the program has more than the limit of {} arrays", kMostBuffers);
    }
    plan.buffers.push_back(buffer);
    return next_buffer() - 1;
  }

  BufferId add(const hlo::Shape* shape, hlo::OriginId origin,
               proto::Place::Space space = proto::Place::SCRATCH, int64_t at = 0) {
    return add({shape->bytes(), space, at, 0, shape, origin});
  }

  BufferId constant(const Instruction& in) {
    const auto [entry, is_new] = literals.try_emplace(in.attributes.number(hlo::Attr::literal));
    if (is_new) {
      const size_t alignment = in.shape->bytes() >= 64 ? 64 : 16;
      plan.constants.resize((plan.constants.size() + alignment - 1) / alignment * alignment);
      entry->second = add(in.shape, in.origin, proto::Place::CONSTANT, std::ssize(plan.constants));
      plan.constants += module.literal(in);
    }
    return entry->second;
  }
};

/// Lowers one computation, given where its parameters are and where its results go.
class BlockLowering {
 public:
  BlockLowering(Context& context, hlo::ComputationId computation, double calls)
      : context_(context),
        code_(context.module.computations[computation]),
        first_source_(context.first_sources[computation]),
        calls_(calls),
        first_owned_(context.next_buffer()),
        fusion_(fuse(code_, context.fusion_mode)),
        buffers_(code_.size(), kNoBufferYet) {}

  Block run(std::span<const BufferId> parameters, std::span<const BufferId> results) && {
    for (size_t i = 0; i < parameters.size(); ++i) buffers_[code_.parameters[i]] = parameters[i];
    for (Id id = 0; id < code_.root; ++id) {
      const size_t first = steps_.size();
      lower(id);
      for (Step& step : std::span(steps_).subspan(first)) step.source = first_source_ + id;
    }

    std::vector<Exit> exits;
    Buffers kept;
    for (size_t i = 0; i < results.size(); ++i) {
      const Exit exit{buffer({code_[code_.root].operands[i]}), results[i]};
      if (exit.from == exit.to || context_.plan.buffers[exit.to].bytes == 0) continue;
      exits.push_back(exit);
      kept.push_back(exit.from);
    }
    Block block = schedule(context_.plan, std::move(steps_), first_owned_, kept);
    context_.coalescer.finish_block(block, first_owned_, exits);
    for (Step& step : block) {
      if (step.source == 0) step.source = first_source_ + code_.root;  // It copies a result.
    }
    return block;
  }

 private:
  void lower(Id id) {
    const Instruction& in = code_[id];
    if (in.op == Op::while_loop) return loop(id);
    if (in.op == Op::conditional) return branch(id);
    if (in.op == Op::opt_barrier) return barrier(id);
    try {
      if (class_of(code_, id) == OpClass::library) library_call(id);
      if (in.op == Op::dynamic_update_slice) copy(buffer({in.operands[0]}), buffer({id}));
      while (next_group_ < std::ssize(fusion_.groups) && fusion_.groups[next_group_].root == id) {
        nest(next_group_++);
      }
      if (context_.check_nan) check_nan(id);
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", describe(context_.module, in), error.what());
    }
  }

  void nest(int group) {
    const GroupPattern& pattern = context_.patterns.pattern_of(code_, fusion_, group);
    const auto [known, is_new] = context_.calls_by_pattern.try_emplace(
        std::string(reinterpret_cast<const char*>(pattern.words.data()),
                    pattern.words.size() * sizeof(int64_t)));
    PatternCall& call = known->second;
    if (is_new) call = first_call(group);
    Step& step = steps_.emplace_back(call.step);
    for (size_t i = 0; i < step.uses.size(); ++i) {
      const auto [position, result] = call.values[i];
      step.uses[i].buffer = buffer({pattern.instructions[position], result});
    }
    context_.plan.kernels[step.kernel].calls += calls_;
  }

  PatternCall first_call(int group) {
    auto [nest, values] = lower_group(context_.module, code_, fusion_, group);
    Buffers buffers;
    for (Value& value : values) {
      buffers.push_back(buffer(value));
      value.instruction = context_.patterns.position_of(value.instruction);
    }
    return {context_.calls.nest(std::move(nest), buffers, 0), std::move(values)};
  }

  void foreign_call(Id id) {
    const Instruction& in = code_[id];
    auto [kernel, inputs, updates] = lower_foreign_call(in);
    const Buffers results = in.shape->is_tuple() ? results_of(id) : Buffers{buffer({id})};
    for (const auto& [operand, result] : updates) {
      copy(buffer({in.operands[operand]}), results[result]);
    }
    std::vector<Use> uses = {{context_.add({0, proto::Place::REPLICA})}};
    for (const BufferId result : results) uses.push_back({result, true});
    for (const Id input : inputs) uses.push_back({buffer({input})});
    steps_.push_back(context_.calls.library(std::move(kernel), std::move(uses), calls_));
  }

  void library_call(Id id) {
    if (code_[id].op == Op::foreign_call) return foreign_call(id);
    if (std::optional<Kernel> kernel = lower_replica_call(code_, id)) {
      kernel->name = info(code_[id].op).name;
      std::vector<Use> uses = {{context_.add({0, proto::Place::REPLICA})}};
      for (const Id operand : code_[id].operands) uses.push_back({buffer({operand})});
      if (code_[id].shape->is_tuple()) {  // In a host call, the two preds that order it come first.
        for (const BufferId result : results_of(id)) uses.push_back({result, true});
        const auto next_turn = uses.begin() + 1 + std::ssize(code_[id].operands);
        std::rotate(uses.begin() + 2, next_turn, next_turn + 1);
      } else {
        uses.push_back({buffer({id}), true});
      }
      return steps_.push_back(context_.calls.library(std::move(*kernel), std::move(uses), calls_));
    }
    LibraryCall call = lower_library_call(context_.module, code_, id);
    call.kernel.name = info(code_[id].op).name;
    for (int i = 0; i < std::ssize(call.initial); ++i) {
      copy(buffer({call.initial[i]}), buffer({id, i}));
    }
    std::vector<Use> uses;
    for (const auto& [value, parts] : call.arguments) {
      uses.push_back({buffer(value), value.instruction == id, parts});
    }
    steps_.push_back(context_.calls.library(std::move(call.kernel), std::move(uses), calls_));
  }

  void check_nan(Id id) {
    for (auto& [value, kernel] : nan_checks(context_.module, code_, id)) {
      steps_.push_back(context_.calls.library(std::move(kernel), {{buffer(value)}}, calls_));
    }
  }

  /// A barrier's results are its operands. It needs no step, because nothing has been shared or
  /// fused across it. Its users come after all its operands, unless the scheduler can save memory
  /// otherwise.
  void barrier(Id id) {
    Buffers& results = tuples_[id];
    for (const Id operand : code_[id].operands) results.push_back(buffer({operand}));
  }

  void loop(Id id) {
    const Instruction& in = code_[id];
    const hlo::Computation& body = context_.module.computations[in.calls[1]];
    Buffers& state = results_of(id);
    Step step{.kind = Step::Kind::loop, .trips = trip_count(context_.module, code_, id)};
    step.uses.push_back({context_.add({1}), true});
    for (size_t i = 0; i < state.size(); ++i) {
      const BufferId initial = buffer({in.operands[i]});
      if (body[body.root].operands[i] == body.parameters[i]) {
        state[i] = initial;  // The body only passes it on.
      } else {
        copy(initial, state[i]);
        step.uses.push_back({state[i], true});
      }
    }
    const BufferId first_inner = context_.next_buffer();
    const double calls = calls_ * step.likely_trips();
    const BufferId flag = step.uses[0].buffer;
    step.blocks.push_back(BlockLowering(context_, in.calls[0], calls).run(state, {&flag, 1}));
    step.blocks.push_back(BlockLowering(context_, in.calls[1], calls).run(state, state));
    append_control(std::move(step), first_inner);
  }

  void branch(Id id) {
    const Instruction& in = code_[id];
    const Buffers& results = results_of(id);
    Buffers operands;
    for (const Id operand : in.operands) operands.push_back(buffer({operand}));
    std::map<BufferId, BufferId> state;
    for (const auto [result, operand, in_every_branch] : find_branch_state(context_.module, in)) {
      const BufferId initial = buffer({operand});
      // An argument's copy would stay, and slow the branches that do not need it.
      const bool is_scratch = context_.plan.buffers[initial].space == proto::Place::SCRATCH;
      if ((in_every_branch || is_scratch) && state.emplace(initial, results[result]).second) {
        copy(initial, results[result]);
      }
    }
    for (BufferId& operand : std::span(operands).subspan(1)) {
      if (state.contains(operand)) operand = state[operand];
    }
    Step step{Step::Kind::branch};
    step.uses.push_back({operands[0]});
    for (const BufferId result : results) step.uses.push_back({result, true});

    const BufferId first_inner = context_.next_buffer();
    std::span<const BufferId> rest = std::span(operands).subspan(1);
    for (const hlo::ComputationId callee : in.calls) {
      const size_t count = context_.module.computations[callee].parameters.size();
      step.blocks.push_back(
          BlockLowering(context_, callee, calls_).run(rest.first(count), results));
      rest = rest.subspan(count);
    }
    append_control(std::move(step), first_inner);
  }

  /// Adds to a step's uses the outer buffers that its blocks read.
  void append_control(Step step, BufferId first_inner) {
    std::set<BufferId> listed;
    for (const Use& use : step.uses) listed.insert(use.buffer);
    for (const Block& block : step.blocks) {
      for (const Step& inner : block) {
        for (const Use& use : inner.uses) {
          const BufferId buffer = context_.coalescer.resolve(use.buffer);
          if (buffer < first_inner && listed.insert(buffer).second) step.uses.push_back({buffer});
        }
      }
    }
    steps_.push_back(std::move(step));
  }

  void copy(BufferId from, BufferId to) {
    if (context_.plan.buffers[to].bytes > 0) steps_.push_back(context_.calls.copy(from, to));
  }

  BufferId buffer(Value value) {
    const Id id = without_reshapes(code_, value.instruction);
    const Instruction& in = code_[id];
    if (in.shape->is_tuple()) return results_of(id)[value.result];
    if (in.op == Op::get_tuple_element) {
      return results_of(in.operands[0])[in.attributes.number(hlo::Attr::index)];
    }
    if (buffers_[id] == kNoBufferYet) {
      buffers_[id] =
          in.op == Op::constant ? context_.constant(in) : context_.add(in.shape, in.origin);
    }
    return buffers_[id];
  }

  Buffers& results_of(Id id) {
    const auto [entry, is_new] = tuples_.try_emplace(id);
    if (is_new) {
      for (const hlo::Shape* member : code_[id].shape->members) {
        entry->second.push_back(context_.add(member, code_[id].origin));
      }
    }
    return entry->second;
  }

  Context& context_;
  const hlo::Computation& code_;
  uint32_t first_source_;
  double calls_;
  BufferId first_owned_;
  Fusion fusion_;
  int next_group_ = 0;
  Buffers buffers_;
  std::map<Id, Buffers> tuples_;
  Block steps_;
};

}  // namespace

Plan lower(const hlo::Module& module, FusionMode fusion_mode, bool check_nan) {
  Context context{module, fusion_mode, check_nan};
  Plan& plan = context.plan;
  // Growing would hold the constants twice for a moment. Each may be padded by up to 64 bytes.
  size_t constant_bytes = 0;
  for (const hlo::Literal& literal : module.literals) constant_bytes += literal.size() + 64;
  plan.constants.reserve(constant_bytes);
  uint32_t sources = 1;
  for (const hlo::Computation& computation : module.computations) {
    context.first_sources.push_back(sources);
    sources += computation.size();
  }
  const hlo::Computation& entry = module.entry();
  Buffers parameters, results;
  for (const Id id : entry.parameters) {
    const hlo::Shape& shape = *entry[id].shape;
    parameters.push_back(
        context.add(&shape, entry[id].origin, proto::Place::PARAMETER, std::ssize(parameters)));
    plan.parameters.push_back({shape.element, shape.dims});
  }
  const hlo::Ids& returned = entry[entry.root].operands;
  for (const Id id : returned) {
    const hlo::Shape& shape = *entry[id].shape;
    if (module.returns_effect_token && results.size() + 1 == returned.size()) {
      results.push_back(context.add(&shape, entry[id].origin));
      break;
    }
    results.push_back(
        context.add(&shape, entry[id].origin, proto::Place::RESULT, std::ssize(results)));
    plan.results.push_back({shape.element, shape.dims});
  }
  const auto entry_id = static_cast<hlo::ComputationId>(module.computations.size() - 1);
  plan.entry = BlockLowering(context, entry_id, 1).run(parameters, results);
  for_each_step(plan.entry, [&](Step& step) {
    for (Use& use : step.uses) use.buffer = context.coalescer.resolve(use.buffer);
  });
  return std::move(plan);
}

}  // namespace hlod::plan
