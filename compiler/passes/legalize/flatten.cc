// The flatten pass. passes.h describes the flat module that it makes.

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "compiler/ir/call_sites.h"
#include "compiler/ir/custom_calls.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/term.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

/// The flattener recurses over calls. That is safe because the verifier has bounded their depth and
/// their inlined size.
class Flattener {
 public:
  explicit Flattener(hlo::Module& module)
      : module_(module),
        effects_(find_effects(module)),
        old_(std::exchange(module.computations, {})) {}

  void run() {
    module_.returns_effect_token = !effects_.back().empty();
    flatten(static_cast<hlo::ComputationId>(old_.size() - 1), Use::entry);
  }

 private:
  /// The arrays that make up a value, depth first.
  using Leaves = Ids;

  enum class Use {
    entry,
    applied,  ///< A reducer or the like. It runs on scalars, and cannot branch.
    block,    ///< The body, condition or branch of an op without side effects.
    // With side effects, these take the effect token as their last parameter.
    ordered_block,
    ordered_condition,
  };

  hlo::ComputationId flatten(hlo::ComputationId id, Use use) {
    if (const auto done = flattened_.find({id, use}); done != flattened_.end()) return done->second;
    const Use callers_use = std::exchange(use_, use);
    const Id callers_token = std::exchange(token_, hlo::kNone);
    const hlo::Computation& old = old_[id];
    const int64_t first_site = sites_;
    Builder builder(module_, {});
    std::vector<Leaves> arguments;
    for (const Id parameter : old.parameters) {
      builder.set_origin(old[parameter].origin);
      Leaves& argument = arguments.emplace_back();
      for (const Shape* leaf : leaves(old[parameter].shape)) {
        argument.push_back(builder.parameter(leaf));
      }
    }
    const bool is_ordered = use == Use::ordered_block || use == Use::ordered_condition;
    if (is_ordered) token_ = builder.parameter(builder.array(ElementType::pred, {}));
    if (effects_[id].empty()) token_ = hlo::kNone;
    Leaves results = inline_into(builder, old, std::move(arguments));
    if (use == Use::ordered_condition && token_ != hlo::kNone) {
      results[0] = builder.elementwise(Op::bit_and, {results[0], token_});
    } else if (use == Use::ordered_block || token_ != hlo::kNone) {
      results.push_back(token(builder));
    }
    const hlo::ComputationId flat = builder.finish(builder.tuple(std::move(results)));
    // A site numbers one rng op. Each caller gets its own copy of a computation that has any, so
    // that two equal loops do not draw equal numbers.
    if (sites_ == first_site) flattened_[{id, use}] = flat;
    use_ = callers_use;
    token_ = callers_token;
    return flat;
  }

  Leaves inline_into(Builder& builder, const hlo::Computation& old, std::vector<Leaves> arguments) {
    std::vector<Leaves> values(old.size());
    for (Id id = 0; id < old.size(); ++id) {
      const Instruction& instruction = old[id];
      if (instruction.origin != hlo::kNone) {
        builder.set_origin(within_call(module_, call_, instruction.origin));
      }
      values[id] = instruction.op == Op::parameter
                       ? std::move(arguments[instruction.attributes.number(Attr::index)])
                       : translate(builder, old, instruction, values);
    }
    return std::move(values[old.root]);
  }

  Leaves translate(Builder& builder, const hlo::Computation& old, const Instruction& instruction,
                   const std::vector<Leaves>& values) {
    const Ids& operands = instruction.operands;
    if (instruction.op == Op::get_tuple_element) {
      const Ints& starts = leaf_starts(old[operands[0]].shape);
      const int64_t index = instruction.attributes.number(Attr::index);
      const Leaves& whole = values[operands[0]];
      return {whole.begin() + starts[index], whole.begin() + starts[index + 1]};
    }
    if (instruction.op == Op::add_dependency) return values[operands[0]];
    if (instruction.op == Op::call || instruction.op == Op::fusion) {
      std::vector<Leaves> arguments;
      for (const Id operand : operands) arguments.push_back(values[operand]);
      const hlo::OriginId outer = call_;
      if (instruction.op == Op::call && instruction.origin != hlo::kNone) {
        call_ = within_call(module_, call_, instruction.origin);
      }
      Leaves results = inline_into(builder, old_[instruction.calls[0]], std::move(arguments));
      call_ = outer;
      return results;
    }
    if (instruction.op == Op::conditional && use_ == Use::applied)
      return select_branch(builder, instruction, values);
    if (is_ordered(instruction)) return emit_ordered(builder, instruction, values);
    Leaves inputs;
    for (const Id operand : operands) {
      inputs.insert(inputs.end(), values[operand].begin(), values[operand].end());
    }
    switch (instruction.op) {
      case Op::tuple:
      case Op::copy:
      case Op::after_all:
      case Op::domain: return inputs;
      case Op::opt_barrier:
        // A barrier exists to save memory, and a computation on scalars uses none.
        if (use_ == Use::applied || inputs.empty()) return inputs;
        break;
      case Op::get_dimension_size: {
        const int64_t dim = instruction.attributes.number(Attr::dimensions);
        return {builder.splat(ElementType::s32, {},
                              static_cast<double>(builder.shape(inputs[0]).dims[dim]))};
      }
      case Op::custom_call: return custom_call(builder, instruction, std::move(inputs));
      case Op::foreign_call: return call_handler(builder, old, instruction, std::move(inputs));
      case Op::reduce:
      case Op::reduce_window:
      case Op::scatter: match_precision(builder, instruction, inputs); break;
      default: break;
    }
    return emit(builder, instruction, std::move(inputs));
  }

  Leaves custom_call(Builder& builder, const Instruction& call, Leaves inputs) {
    const hlo::CustomCallKind kind = custom_call_of(call).kind;
    if (kind == hlo::CustomCallKind::identity) return inputs;
    if (is_host_call(call)) return call_host(builder, call, std::move(inputs));
    return emit(builder, call, std::move(inputs));
  }

  Leaves call_host(Builder& builder, Instruction call, Leaves inputs) {
    if (use_ == Use::applied) {
      refuse("{}: a computation on single elements cannot call the host", describe(module_, call));
    }
    const bool has_effect = custom_call_of(call).kind == hlo::CustomCallKind::host_effect;
    inputs.insert(inputs.begin(), has_effect ? token(builder) : new_token(builder));
    call.shape = module_.shapes.tuple({&builder.shape(inputs[0]), call.shape});
    const Leaves results = emit(builder, call, std::move(inputs));
    if (has_effect) token_ = results[0];
    return {results.begin() + 1, results.end()};
  }

  /// A call with a side effect takes the token as one more array that it updates in place. Its
  /// handler is told of neither that operand nor that result.
  Leaves call_handler(Builder& builder, const hlo::Computation& old, Instruction in,
                      Leaves inputs) {
    if (use_ == Use::applied) {
      refuse("{}: a computation on single elements cannot call the handler {}",
             describe(module_, in), hlo::in_quotes(foreign_target(in)));
    }
    if (!is_foreign_effect(in)) return emit(builder, in, std::move(inputs));
    hlo::ForeignCall call = foreign_call_of(in);
    hlo::ForeignCall::Frame frame{.returns_tuple = in.shape->is_tuple()};
    for (const Id operand : in.operands) {
      for (const Shape* leaf : leaves_and_tokens(old[operand].shape))
        frame.operands.push_back(*leaf);
    }
    for (const Shape* leaf : leaves_and_tokens(in.shape)) frame.results.push_back(*leaf);
    call.frame = std::move(frame);
    call.aliases.push_back({std::ssize(inputs), std::ssize(leaves(in.shape))});
    inputs.push_back(token(builder));
    in.shape = module_.shapes.tuple({in.shape, &builder.shape(inputs.back())});
    in.attributes = to_attributes(call);
    Leaves results = emit(builder, in, std::move(inputs));
    token_ = results.back();
    results.pop_back();
    return results;
  }

  /// A token's value is always true. Only the dependency on it matters.
  static Id new_token(Builder& builder) { return builder.splat(ElementType::pred, {}, 1); }
  Id token(Builder& builder) const { return token_ == hlo::kNone ? new_token(builder) : token_; }

  /// Passes the token into a loop or conditional as each computation's last parameter, and takes it
  /// back from the results.
  Leaves emit_ordered(Builder& builder, Instruction control, const std::vector<Leaves>& values) {
    Leaves inputs;
    for (const Id operand : control.operands) {
      const bool is_selector = control.op == Op::conditional && inputs.empty();
      inputs.insert(inputs.end(), values[operand].begin(), values[operand].end());
      if (!is_selector) inputs.push_back(token(builder));
    }
    control.shape = module_.shapes.tuple({control.shape, &builder.shape(inputs.back())});
    Leaves results = emit(builder, control, std::move(inputs));
    token_ = results.back();
    results.pop_back();
    return results;
  }

  bool is_ordered(const Instruction& in) const {
    return (in.op == Op::while_loop || in.op == Op::conditional) &&
           std::ranges::any_of(in.calls, [&](auto callee) { return !effects_[callee].empty(); });
  }

  Use use_of_callee(const Instruction& caller, size_t number) const {
    if (caller.op != Op::while_loop && caller.op != Op::conditional) return Use::applied;
    if (!is_ordered(caller)) return Use::block;
    return caller.op == Op::while_loop && number == 0 ? Use::ordered_condition : Use::ordered_block;
  }

  /// Computes every branch of a conditional, and selects the results of the one that is taken.
  Leaves select_branch(Builder& builder, const Instruction& conditional,
                       const std::vector<Leaves>& values) {
    const auto branch = [&](size_t i) {
      return inline_into(builder, old_[conditional.calls[i]],
                         {values[conditional.operands[i + 1]]});
    };
    const Term selector(builder, values[conditional.operands[0]][0]);
    Leaves results = branch(conditional.calls.size() - 1);
    for (size_t i = 0; i + 1 < conditional.calls.size(); ++i) {
      const Term taken = selector.type() == ElementType::pred ? selector : selector == i;
      const Leaves own = branch(i);
      for (size_t r = 0; r < own.size(); ++r) {
        results[r] = where(taken, Term(builder, own[r]), Term(builder, results[r])).id();
      }
    }
    return results;
  }

  /// Converts the floats that enter a reduction or scatter to the precision of the op's results.
  static void match_precision(Builder& builder, const Instruction& old, Leaves& inputs) {
    const std::vector<const Shape*> results = leaves(old.shape);
    for (size_t i = 0; i < results.size(); ++i) {
      for (Id* input : {&inputs[i], &inputs[inputs.size() - results.size() + i]}) {
        *input = builder.convert(*input, results[i]->element);
      }
    }
  }

  Leaves emit(Builder& builder, const Instruction& old, Leaves inputs) {
    Instruction flat{old.op, old.shape, std::move(inputs), old.attributes};
    const bool is_control = old.op == Op::while_loop || old.op == Op::conditional;
    for (const hlo::ComputationId callee : old.calls) {
      flat.calls.push_back(flatten(callee, use_of_callee(old, flat.calls.size())));
    }
    if (old.op == Op::rng || old.op == Op::rng_get_and_update_state) {
      flat.attributes.set(Attr::index, {sites_++});
    }
    if (old.op == Op::conditional && builder.shape(flat.operands[0]).element == ElementType::pred) {
      flat.operands[0] =
          builder.convert(builder.elementwise(Op::bit_not, {flat.operands[0]}), ElementType::s32);
    }
    if (old.shape->is_array() && !is_control && old.op != Op::opt_barrier) {
      return {builder.add(std::move(flat))};
    }
    flat.shape = module_.shapes.tuple(leaves(old.shape));
    Leaves results(flat.shape->members.size());
    const Id tuple = builder.add(std::move(flat));
    for (size_t i = 0; i < results.size(); ++i) results[i] = builder.element(tuple, i);
    return results;
  }

  /// Returns where each member's arrays begin among the tuple's leaves, and where the last ends.
  const Ints& leaf_starts(const Shape* tuple) {
    Ints& starts = leaf_starts_[tuple];
    if (starts.empty()) {
      starts.push_back(0);
      for (const Shape* member : tuple->members) {
        starts.push_back(starts.back() + std::ssize(leaves(member)));
      }
    }
    return starts;
  }

  hlo::Module& module_;
  const std::vector<Ids> effects_;
  std::vector<hlo::Computation> old_;
  std::map<std::pair<hlo::ComputationId, Use>, hlo::ComputationId> flattened_;
  Use use_ = Use::entry;
  Id token_ = hlo::kNone;  ///< What the next side effect waits for, if anything.
  std::unordered_map<const Shape*, Ints> leaf_starts_;
  int64_t sites_ = 0;
  hlo::OriginId call_ = hlo::kNone;  ///< The innermost call that is being inlined.
};

}  // namespace

void flatten(hlo::Module& module) { Flattener(module).run(); }

}  // namespace hlod::passes
