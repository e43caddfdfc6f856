#include "tests/reference/evaluator.h"

#include <future>

#include "support/error.h"
#include "tests/reference/mailbox.h"

namespace hlod::reference {
namespace {

/// An array, a tuple of `members`, or a token, which has neither.
struct Value {
  std::shared_ptr<const Array> array;
  std::vector<Value> members;
};
using Values = std::vector<Value>;

/// Builds a value of `shape` from the arrays that `next` gives, depth first.
Value assemble(const hlo::Shape& shape, const std::function<Array()>& next) {
  Value value;
  for (const hlo::Shape* member : shape.members) value.members.push_back(assemble(*member, next));
  if (!shape.is_array()) return value;
  value.array = std::make_shared<Array>(next());
  if (value.array->type != static_cast<const ArrayType&>(shape)) {
    fail(Fault::internal, "the reference evaluator has {} in place of {}",
         to_string(value.array->type), to_string(shape));
  }
  return value;
}

void append_leaves(const Value& value, SharedArrays& leaves) {
  if (value.array) leaves.push_back(value.array);
  for (const Value& member : value.members) append_leaves(member, leaves);
}

Array scalar_array(const Scalar& x) {
  return tabulate({x.type, {}}, [&](const Ints&) { return x; });
}

Arrays compute(const Step& step) {
  const Op op = step.instruction.op;
  switch (op) {
    case Op::get_dimension_size: {
      const int64_t size = step.operand(0).type.dims[step.number(Attr::dimensions)];
      return {scalar_array(wrapped(ElementType::s32, size))};
    }
    case Op::custom_call: return custom_call(step);
    case Op::bitcast_convert: return bitcast_convert(step);
    case Op::map: return map(step);
    case Op::iota: return iota(step);
    case Op::broadcast: return broadcast(step);
    case Op::reshape: return {{step.result(), step.operand(0).bytes}};
    case Op::transpose: return transpose(step);
    case Op::slice: return slice(step);
    case Op::reverse: return reverse(step);
    case Op::concatenate: return concatenate(step);
    case Op::pad: return pad(step);
    case Op::dynamic_slice: return dynamic_slice(step);
    case Op::dynamic_update_slice: return dynamic_update_slice(step);
    case Op::gather: return gather(step);
    case Op::scatter: return scatter(step);
    case Op::reduce: return reduce(step);
    case Op::reduce_window: return reduce_window(step);
    case Op::select_and_scatter: return select_and_scatter(step);
    case Op::dot: return dot(step);
    case Op::convolution: return convolution(step);
    case Op::sort: return sort(step);
    case Op::topk: return top_k(step, step.number(Attr::largest) != 0);
    case Op::batch_norm_inference: return batch_norm_inference(step);
    case Op::batch_norm_training: return batch_norm_training(step);
    case Op::batch_norm_grad: return batch_norm_grad(step);
    case Op::fft: return fft(step);
    case Op::cholesky: return cholesky(step);
    case Op::triangular_solve: return triangular_solve(step);
    case Op::rng_bit_generator: return rng_bit_generator(step);
    case Op::stochastic_convert: return stochastic_convert(step);
    case Op::all_reduce:
    case Op::all_gather:
    case Op::reduce_scatter:
    case Op::all_to_all:
    case Op::collective_permute:
    case Op::collective_broadcast: return collective(step);
    case Op::replica_id: return {scalar_array(wrapped(ElementType::u32, step.replica))};
    case Op::partition_id: return {scalar_array(wrapped(ElementType::u32, 0))};
    default:
      if (!has(op, hlo::elementwise)) refuse_to_evaluate(info(op).name);
      return elementwise(step);
  }
}

/// Returns whether a result is inexact because an operand is. Rounding to a whole number is the
/// exception, since that is how a test makes an inexact value exact again.
bool inherits_error(const Step& step, const Array& result) {
  const Op op = step.instruction.op;
  if (op == Op::round_nearest_even || op == Op::round_nearest_afz) return false;
  if (!is_float(component_type(result.type.element))) return false;
  return std::ranges::any_of(step.operands,
                             [](const auto& x) { return x->accuracy != Accuracy::exact; });
}

/// Runs the computations of a module as one replica.
class Evaluator {
 public:
  Evaluator(const hlo::Module& module, int replica, Mailbox& mailbox)
      : module_(module), replica_(replica), mailbox_(mailbox) {}

  Value call(const hlo::Computation& computation, const Values& arguments) {
    Values values;
    for (const hlo::Instruction& in : computation.instructions) {
      Values operands;
      for (const hlo::Id operand : in.operands) operands.push_back(values[operand]);
      values.push_back(in.op == Op::parameter ? arguments[in.attributes.number(Attr::index)]
                                              : execute(in, operands));
    }
    return values[computation.root];
  }

 private:
  const hlo::Computation& callee(const hlo::Instruction& in, int64_t i) const {
    return module_.computations[in.calls[i]];
  }

  Value execute(const hlo::Instruction& in, const Values& operands) {
    switch (in.op) {
      case Op::constant:
        return {std::make_shared<Array>(Array{*in.shape, std::string(module_.literal(in))})};
      case Op::tuple: return {nullptr, operands};
      case Op::get_tuple_element: return operands[0].members[in.attributes.number(Attr::index)];
      case Op::after_all: return {};
      case Op::copy:
      case Op::opt_barrier:
      case Op::add_dependency:
      case Op::domain: return operands[0];
      case Op::call:
      case Op::fusion: return call(callee(in, 0), operands);
      case Op::while_loop: {
        Value state = operands[0];
        while (call(callee(in, 0), {state}).array->get(0).bits != 0) {
          state = call(callee(in, 1), {state});
        }
        return state;
      }
      case Op::conditional: {
        const Scalar selector = operands[0].array->get(0);
        const int64_t last = std::ssize(in.calls) - 1;
        int64_t branch = selector.type == ElementType::pred ? !selector.bits : selector.integer();
        if (branch < 0 || branch > last) branch = last;
        return call(callee(in, branch), {operands[branch + 1]});
      }
      default: return execute_on_arrays(in, operands);
    }
  }

  Value execute_on_arrays(const hlo::Instruction& in, const Values& operands) {
    Step step{in, {}, {}, replica_, mailbox_};
    for (const Value& operand : operands) append_leaves(operand, step.operands);
    for (size_t i = 0; i < in.calls.size(); ++i) step.callees.push_back(on_scalars(callee(in, i)));
    Arrays results = compute(step);
    for (Array& result : results) {
      if (inherits_error(step, result)) result.accuracy = Accuracy::per_array;
    }
    auto next = results.begin();
    return assemble(*in.shape, [&] { return std::move(*next++); });
  }

  ScalarFunction on_scalars(const hlo::Computation& computation) {
    const hlo::Instruction& root = computation[computation.root];
    ScalarFunction function;
    if (root.operands.size() == 2 &&
        std::ranges::is_permutation(root.operands, computation.parameters)) {
      function.lone_op = root.op;
    }
    const bool is_plain = std::ranges::all_of(computation.instructions, [&](const auto& in) {
      if (&in == &root && in.op == Op::tuple) return true;
      return in.shape->is_array() && in.shape->rank() == 0 &&
             (in.op == Op::parameter || in.op == Op::constant || has(in.op, hlo::elementwise));
    });
    if (is_plain) {
      function.apply = [this, &computation, values = Scalars(computation.size())](
                           Scalars& scalars) mutable { call_plain(computation, values, scalars); };
    } else {
      function.apply = [this, &computation](Scalars& scalars) { call_boxed(computation, scalars); };
    }
    return function;
  }

  /// Runs a computation of elementwise ops on scalars. It allocates nothing, unlike call().
  void call_plain(const hlo::Computation& computation, Scalars& values, Scalars& scalars) const {
    for (hlo::Id id = 0; id < computation.size(); ++id) {
      const hlo::Instruction& in = computation[id];
      if (in.op == Op::parameter) {
        values[id] = scalars[in.attributes.number(Attr::index)];
      } else if (in.op == Op::constant) {
        values[id] = Array{*in.shape, std::string(module_.literal(in))}.get(0);
      } else if (in.op != Op::tuple) {
        Scalar operands[3];
        for (size_t i = 0; i < in.operands.size(); ++i) operands[i] = values[in.operands[i]];
        values[id] = element_of(in, {operands, in.operands.size()});
      }
    }
    scalars.clear();
    const hlo::Instruction& root = computation[computation.root];
    if (root.op != Op::tuple) return scalars.push_back(values[computation.root]);
    for (const hlo::Id member : root.operands) scalars.push_back(values[member]);
  }

  /// Runs any computation on scalars, by making an array of each.
  void call_boxed(const hlo::Computation& computation, Scalars& scalars) {
    Values arguments;
    for (const Scalar& x : scalars) arguments.push_back({std::make_shared<Array>(scalar_array(x))});
    SharedArrays results;
    append_leaves(call(computation, arguments), results);
    scalars.clear();
    for (const auto& result : results) scalars.push_back(result->get(0));
  }

  const hlo::Module& module_;
  int replica_;
  Mailbox& mailbox_;
};

Arrays run_replica(const hlo::Module& module, const Arrays& arguments, int replica,
                   Mailbox& mailbox) {
  struct Farewell {
    Mailbox& mailbox;
    int replica;
    ~Farewell() { mailbox.end(replica); }
  } const farewell{mailbox, replica};

  const hlo::Computation& entry = module.entry();
  Values parameters;
  size_t taken = 0;
  for (const hlo::Id id : entry.parameters) {
    parameters.push_back(assemble(*entry[id].shape, [&] { return arguments.at(taken++); }));
  }
  SharedArrays leaves;
  append_leaves(Evaluator(module, replica, mailbox).call(entry, parameters), leaves);
  Arrays results;
  for (const auto& leaf : leaves) results.push_back(*leaf);
  return results;
}

}  // namespace

void refuse_to_evaluate(std::string_view what) {
  refuse("the reference evaluator has no answer for {}", what);
}

std::vector<Arrays> evaluate(const hlo::Module& module, const std::vector<Arrays>& arguments) {
  Mailbox mailbox(static_cast<int>(arguments.size()));
  std::vector<std::future<Arrays>> runs;
  for (int replica = 0; replica < mailbox.replicas(); ++replica) {
    // Replica 0 runs on this thread, when its results are asked for below.
    runs.push_back(std::async(replica == 0 ? std::launch::deferred : std::launch::async,
                              run_replica, std::cref(module), std::cref(arguments[replica]),
                              replica, std::ref(mailbox)));
  }
  std::vector<Arrays> results;
  for (std::future<Arrays>& run : runs) results.push_back(run.get());
  return results;
}

}  // namespace hlod::reference
