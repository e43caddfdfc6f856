#include "compiler/ir/groups.h"
#include "support/error.h"
#include "tests/reference/mailbox.h"

namespace hlod::reference {
namespace {

/// The evaluator runs a single partition, so a group of partitions holds this replica alone.
bool is_across_partitions(const Step& step) { return step.number(Attr::across_partitions) != 0; }

/// Returns the replicas in this replica's group, or none if it is in no group.
Ints own_group(const Step& step) {
  if (is_across_partitions(step)) return {step.replica};
  const hlo::Groups groups = hlo::groups_of(step.instruction.attributes);
  if (groups.empty()) return counting(step.mailbox.replicas());
  for (const Ints& group : groups) {
    if (contains(group, step.replica)) return group;
  }
  return {};
}

/// Collects operand `i` from every member of a group.
SharedArrays from_each(const Step& step, const Ints& group, int64_t i) {
  SharedArrays arrays;
  for (const int64_t member : group) arrays.push_back(step.mailbox.collect(step, member)[i]);
  return arrays;
}

Array combined(const SharedArrays& arrays, const ScalarFunction& reducer) {
  Accumulator total(reducer);
  Scalars term(1);
  return tabulate(arrays[0]->type, [&](const Ints& index) {
    for (size_t member = 0; member < arrays.size(); ++member) {
      term[0] = arrays[member]->get(index);
      member == 0 ? total.start(term) : total.add(term);
    }
    return total.finish()[0];
  });
}

/// Splits `x` along `dim` into `count` equal blocks, and returns block `number`.
Array block_of(const Array& x, int64_t dim, int64_t number, int64_t count) {
  Ints starts(x.type.rank()), dims = x.type.dims;
  dims[dim] /= count;
  starts[dim] = number * dims[dim];
  return box_of(x, starts, dims);
}

std::optional<int64_t> permute_source(const Step& step) {
  const Ints& pairs = step.list(Attr::source_targets);
  const int64_t self = is_across_partitions(step) ? 0 : step.replica;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (pairs[i + 1] == self) return is_across_partitions(step) ? step.replica : pairs[i];
  }
  return std::nullopt;
}

Array received(const Step& step, std::optional<int64_t> sender, int i) {
  return sender ? *step.mailbox.collect(step, *sender)[i] : zeros(step.result(i));
}

Array collective_result(const Step& step, int i) {
  const Op op = step.instruction.op;
  if (op == Op::collective_permute) return received(step, permute_source(step), i);
  const Ints group = own_group(step);
  if (op == Op::collective_broadcast) {
    return received(step, group.empty() ? std::nullopt : std::optional(group[0]), i);
  }
  if (group.empty()) refuse("replica {} is in no group of a collective", step.replica);

  const int64_t rank = std::ranges::find(group, step.replica) - group.begin();
  const int64_t dim = step.number(Attr::dimensions);
  if (op == Op::all_to_all && step.list(Attr::dimensions).empty()) {
    return *step.mailbox.collect(step, group[i])[rank];
  }
  SharedArrays arrays = from_each(step, group, i);
  if (op == Op::all_to_all || op == Op::reduce_scatter) {
    for (auto& array : arrays) {
      array = std::make_shared<Array>(block_of(*array, dim, rank, std::ssize(group)));
    }
  }
  const bool reduces = op == Op::all_reduce || op == Op::reduce_scatter;
  return reduces ? combined(arrays, step.callees[0]) : concatenated(arrays, dim);
}

}  // namespace

void Mailbox::post(const Step& step) {
  const std::lock_guard lock(mutex_);
  letters_[step.replica][&step.instruction].push_back(step.operands);
  changed_.notify_all();
}

SharedArrays Mailbox::collect(const Step& step, int64_t sender) {
  if (sender >= replicas()) refuse("a collective names replica {} of {}", sender, replicas());
  std::unique_lock lock(mutex_);
  const size_t visits = letters_[step.replica][&step.instruction].size();
  const std::vector<SharedArrays>& sent = letters_[sender][&step.instruction];
  changed_.wait(lock, [&] { return sent.size() >= visits || has_ended_[sender]; });
  if (sent.size() < visits) refuse("replica {} ended before it reached a collective", sender);
  return sent[visits - 1];
}

void Mailbox::end(int replica) {
  const std::lock_guard lock(mutex_);
  has_ended_[replica] = true;
  changed_.notify_all();
}

Arrays collective(const Step& step) {
  step.mailbox.post(step);
  Arrays results;
  for (int i = 0; i < step.count(); ++i) results.push_back(collective_result(step, i));
  return results;
}

}  // namespace hlod::reference
