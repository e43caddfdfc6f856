#include "runtime/kernels/scatter/combiner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/cpu/memory.h"
#include "runtime/kernels/interpreter/placed_folds.h"

namespace hlod::scattering {
namespace {

constexpr int64_t kLanes = 256;

std::optional<PlainOp> as_plain_op(const Function& function) {
  if (function.results() != 1) return std::nullopt;
  const std::vector<Node>& nodes = function.body().nodes;
  const ElementType type = nodes[function.result(0)].type;
  const bool is_widened = type == ElementType::bf16 || type == ElementType::f16;
  const auto unconverted = [&](NodeId id) {
    return is_widened && nodes[id].op == ScalarOp::convert ? nodes[id].inputs[0] : id;
  };
  const Node& node = nodes[unconverted(function.result(0))];
  if (arity(node.op) != 2 || node.type != info(type).arithmetic) return std::nullopt;
  const int first = function.argument_number(unconverted(node.inputs[0]));
  const int second = function.argument_number(unconverted(node.inputs[1]));
  // Of the ops that have a fold, only a subtraction minds the order of its operands.
  const bool is_swapped = first == 1 && second == 0 && node.op != ScalarOp::subtract;
  if (!(first == 0 && second == 1) && !is_swapped) return std::nullopt;
  const bool is_sum = node.op == ScalarOp::add || node.op == ScalarOp::subtract;
  const PlainOp plain = is_sum && is_complex(type) ? PlainOp{node.op, component_type(type), 2}
                                                   : PlainOp{node.op, type};
  return find_placed_fold(plain.op, plain.type, plain.type) ? std::optional(plain) : std::nullopt;
}

/// Copies runs of from `kWidth` bytes up to twice that, as two pieces that may overlap. It leaves
/// longer ones to a wider copy of itself.
template <int kWidth = 1>
void overwrite(std::byte* target, const std::byte* update, const Placement& where, int64_t size) {
  constexpr int kWidest = 32, kPlacesAhead = 24;
  const auto [places, count, step, run] = where;
  const int64_t bytes = run * size;
  if constexpr (kWidth <= kWidest) {
    if (bytes >= 2 * kWidth) return overwrite<2 * kWidth>(target, update, where, size);
  }
  std::byte sink[2 * kWidth];
  for (int64_t i = 0; i < count; ++i, update += step * size) {
    if (i + kPlacesAhead < count) __builtin_prefetch(target + places[i + kPlacesAhead] * size);
    if constexpr (kWidth <= kWidest) {
      std::byte* to = place_or_sink(target, places[i] * size, sink);
      std::memcpy(to, update, kWidth);
      std::memcpy(to + bytes - kWidth, update + bytes - kWidth, kWidth);
    } else if (places[i] >= 0) {
      std::memcpy(target + places[i] * size, update, bytes);
    }
  }
}

/// Single updates that wait to be applied, in order.
struct Queue {
  /// Moves updates to `round`, such that no two share a place and none overtakes one to its place.
  void take_round(Queue& round) {
    // Places that share a slot count as one, which can only make a round smaller.
    constexpr int kSlots = 2039;
    bool is_taken[kSlots] = {};
    int64_t taken = 0, kept = 0;
    for (int64_t i = 0, count = size; i < count; ++i) {
      const int64_t place = places[i], update = updates[i];
      const bool waits = std::exchange(is_taken[static_cast<uint32_t>(place) % kSlots], true);
      round.places[taken] = places[kept] = place;
      round.updates[taken] = updates[kept] = update;
      taken += !waits;
      kept += waits;
    }
    round.size = taken;
    size = kept;
  }

  int64_t size = 0;
  int64_t places[kLanes], updates[kLanes];
};

}  // namespace

Combiner::Combiner(Nest body, Isa isa)
    : function_(std::move(body), isa),
      plain_(as_plain_op(function_)),
      fold_(plain_ ? find_placed_fold(plain_->op, plain_->type, plain_->type) : nullptr),
      overwrites_(arrays() == 1 && function_.argument_number(function_.result(0)) == 1) {}

void Combiner::apply(void* const* targets, void* const* updates, int64_t update,
                     const Placement& where) const {
  constexpr int64_t kShortestInterpretedRun = 16;
  const std::byte* first = static_cast<std::byte*>(updates[0]) + update * part_bytes();
  if (fold_) {
    fold_(targets[0], first, where);
  } else if (overwrites_) {
    overwrite(static_cast<std::byte*>(targets[0]), first, where, part_bytes());
  } else if (where.run >= kShortestInterpretedRun) {
    apply_by_runs(targets, updates, update, where);
  } else {
    apply_by_elements(targets, updates, update, where);
  }
}

void Combiner::apply_by_runs(void* const* targets, void* const* updates, int64_t update,
                             const Placement& where) const {
  Registers registers(function_.program(), kLanes);
  std::vector<void*> arguments(size_t{2} * arrays());
  for (int64_t at = 0; at < where.count; ++at, update += where.value_step) {
    for (int64_t done = 0; where.places[at] >= 0 && done < where.run; done += kLanes) {
      const int64_t count = std::min(where.run - done, kLanes);
      for (int i = 0; i < arrays(); ++i) {
        const Moves& moves = function_.result_moves(i);
        arguments[i] = moves.at(targets[i], where.places[at] + done);
        arguments[arrays() + i] = moves.at(updates[i], update + done);
      }
      function_.apply(registers, arguments.data(), count);
      for (int i = 0; i < arrays(); ++i) {
        std::memmove(arguments[i], registers[function_.result(i)],
                     count * function_.result_moves(i).bytes);
      }
    }
  }
}

/// A short run would not repay the interpreter, so this gathers the elements of many.
void Combiner::apply_by_elements(void* const* targets, void* const* updates, int64_t update,
                                 const Placement& where) const {
  constexpr int64_t kWidestElement = 16, kSmallestWorthwhileRound = 4;
  Registers registers(function_.program(), kLanes);
  const Memory gathered = allocate(2 * arrays() * kLanes * kWidestElement);
  std::vector<void*> arguments(size_t{2} * arrays());
  for (size_t i = 0; i < arguments.size(); ++i)
    arguments[i] = &gathered[i * kLanes * kWidestElement];
  const auto apply_at_once = [&](const int64_t* places, const int64_t* sources, int64_t count) {
    for (int i = 0; i < arrays(); ++i) {
      function_.result_moves(i).gather(arguments[i], targets[i], places, count);
      function_.result_moves(i).gather(arguments[arrays() + i], updates[i], sources, count);
    }
    function_.apply(registers, arguments.data(), count);
    for (int i = 0; i < arrays(); ++i) {
      function_.result_moves(i).scatter(targets[i], registers[function_.result(i)], places, count);
    }
  };
  Queue queue, round;
  const auto [places, count, step, run] = where;
  for (int64_t at = 0; at < count;) {
    // A run that is to be skipped is overwritten by the next, which saves a branch.
    int64_t size = 0;
    for (; at < count && size + run <= kLanes; size += run * (places[at++] >= 0)) {
      for (int64_t j = 0; j < run; ++j) {
        queue.places[size + j] = places[at] + j;
        queue.updates[size + j] = update + at * step + j;
      }
    }
    for (queue.size = size; queue.size > 0;) {
      queue.take_round(round);
      apply_at_once(round.places, round.updates, round.size);
      if (round.size < kSmallestWorthwhileRound) break;
    }
    for (int64_t i = 0; i < queue.size; ++i) apply_at_once(&queue.places[i], &queue.updates[i], 1);
  }
}

}  // namespace hlod::scattering
