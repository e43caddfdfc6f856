// A prepared value costs memory for as long as it is bound, and every run has to read it. So the
// cut is as late as it can be, except that it leaves to the runs whatever they do as cheaply
// themselves, and whatever would take much more memory than the arrays that it is made from.

#include "compiler/prepare/cut.h"

#include <algorithm>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/op_class.h"
#include "runtime/abi/lapack.h"

namespace hlod::prepare {
namespace {

using hlo::Id;
using hlo::Instruction;
using hlo::Op;
using plan::OpClass;

/// A prepared value has at most this many times the bytes that it is made from. That admits the
/// padding of a packed factor, and keeps narrow weights narrow.
constexpr double kMostGrowth = 1.5;
/// A convolution cannot widen its kernel a panel at a time, so a 16-bit one is kept in f32.
constexpr double kMostKernelGrowth = 2 * kMostGrowth;

/// Whether the op gives the same results in every run and on every replica, and does nothing else.
bool is_pure(const Instruction& in) {
  switch (in.op) {
    case Op::exchange:
    case Op::replica_id:
    case Op::partition_id:
    case Op::rng_state: return false;
    // Any other handler may keep state, or read the user data of a run.
    case Op::foreign_call: return !is_foreign_effect(in) && lapack::is_target(foreign_target(in));
    default: return !is_host_call(in);
  }
}

/// For each value, roughly the fewest bytes from which it could be computed again. That is next to
/// nothing for a mask, and the size of the operand for a broadcast.
Ints find_source_bytes(const hlo::Computation& code) {
  constexpr int64_t kBeyondAnyArray = int64_t{1} << 60;
  Ints sources(code.size());
  for (Id id = 0; id < code.size(); ++id) {
    const Instruction& in = code[id];
    int64_t& bytes = sources[id];
    if (in.op == Op::parameter || in.op == Op::constant) bytes = in.shape->bytes();
    // Operands often share their sources, so a sum would count those many times over.
    // Only these ops put pieces together, the second as it makes words of narrow terms.
    const bool joins = in.op == Op::concatenate || in.op == Op::bit_or;
    for (const Id x : in.operands) {
      bytes = joins ? bytes + sources[x] : std::max(bytes, sources[x]);
      bytes = std::min(bytes, in.shape->is_array() ? in.shape->bytes() : kBeyondAnyArray);
    }
  }
  return sources;
}

/// Sweeps backwards from the results, and stops at each known value that is worth keeping.
class Cutter {
 public:
  Cutter(const hlo::Module& module, std::span<const int> fixed)
      : code_(module.entry()),
        cut_{find_known(module, fixed)},
        source_bytes_(find_source_bytes(code_)),
        is_used_(code_.size()),
        is_wanted_in_memory_(code_.size()),
        is_kernel_(code_.size()),
        is_read_as_words_(code_.size()) {}

  Cut run() && {
    for (Id id = code_.root; id >= 0; --id) {
      if (!cut_.is_known[id]) {
        leave_to_runs(id);
      } else if (is_used_[id]) {
        is_worth_keeping(id) ? cut_.prepared.push_back(id) : leave_to_runs(id);
      }
    }
    std::ranges::reverse(cut_.prepared);
    return std::move(cut_);
  }

 private:
  bool is_worth_keeping(Id id) const {
    const Instruction& in = code_[id];
    if (!in.shape->is_array() || in.shape->bytes() == 0 || is_read_as_words_[id]) return false;
    const double growth = is_kernel_[id] ? kMostKernelGrowth : kMostGrowth;
    if (static_cast<double>(in.shape->bytes()) > growth * static_cast<double>(source_bytes_[id])) {
      return false;
    }
    switch (in.op) {
      case Op::parameter:
      case Op::constant:
      case Op::iota:
      case Op::reshape: return false;
      case Op::convert: return in.shape->bytes() < code_[in.operands[0]].shape->bytes();
      default: return !plan::is_static_view(in.op) || is_wanted_in_memory_[id];
    }
  }

  void leave_to_runs(Id id) {
    const Instruction& in = code_[id];
    for (const Id operand : in.operands) is_used_[operand] = true;
    const OpClass op_class = plan::class_of(code_, id);
    // A result is copied in any case, and that copy reads through a view.
    if (id == code_.root || (op_class != OpClass::library && op_class != OpClass::control)) return;
    if (in.op == Op::convolution) is_kernel_[plan::without_reshapes(code_, in.operands[1])] = true;
    for (size_t i = 0; i < in.operands.size(); ++i) {
      is_wanted_in_memory_[plan::without_reshapes(code_, plan::source_of(code_, in, i))] = true;
      if (in.op != Op::dot ||
          byte_size(code_[in.operands[i]].shape->element) == byte_size(in.shape->element)) {
        continue;
      }
      for (Id view = in.operands[i]; plan::is_static_view(code_[view].op);
           view = code_[view].operands[0]) {
        is_read_as_words_[view] = true;
      }
    }
  }

  const hlo::Computation& code_;
  Cut cut_;
  const Ints source_bytes_;
  std::vector<bool> is_used_;              ///< By an instruction that the runs compute.
  std::vector<bool> is_wanted_in_memory_;  ///< By one of those that cannot read through a view.
  std::vector<bool> is_kernel_;            ///< Of a convolution that the runs compute.
  /// A view through which a dot reads narrow terms as words. A copy would have other strides.
  std::vector<bool> is_read_as_words_;
};

}  // namespace

std::vector<bool> find_known(const hlo::Module& module, std::span<const int> fixed) {
  std::vector<bool> pure_computations;
  const auto is_wholly_pure = [&](const Instruction& in) {
    return is_pure(in) && std::ranges::all_of(in.calls, [&](hlo::ComputationId callee) {
             return pure_computations[callee];
           });
  };
  for (const hlo::Computation& computation : module.computations) {
    pure_computations.push_back(std::ranges::all_of(computation.instructions, is_wholly_pure));
  }

  const hlo::Computation& entry = module.entry();
  std::vector<bool> known(entry.size());
  for (const int position : fixed) known[entry.parameters[position]] = true;
  for (Id id = 0; id < entry.root; ++id) {
    const Instruction& in = entry[id];
    // A barrier is the module's way to say that what follows it is to be computed afresh.
    if (in.op == Op::parameter || in.op == Op::opt_barrier) continue;
    known[id] =
        is_wholly_pure(in) && std::ranges::all_of(in.operands, [&](Id x) { return known[x]; });
  }
  return known;
}

Cut find_cut(const hlo::Module& module, std::span<const int> fixed) {
  return Cutter(module, fixed).run();
}

}  // namespace hlod::prepare
