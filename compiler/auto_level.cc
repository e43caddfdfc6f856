#include "compiler/auto_level.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"

namespace hlod::compiler {
namespace {

// Generating code takes milliseconds. At `eager`, a run instead pays a fraction of a microsecond
// for each step, a pass over memory for each array that fusion would never store, and several for
// an op that the interpreter is slow at.
constexpr int64_t kFewSteps = 96;
constexpr int64_t kFewPasses = 24;
constexpr double kCheapWork = 1 << 21;

/// What a computation costs at `eager`, with its callees counted once for each call.
struct EagerCost {
  int64_t steps = 0;
  int64_t passes = 0;
  double work = 0;  ///< Its unit is the time that a simple op takes for one element.
};

double elements_in(const hlo::Shape* shape) {
  double elements = 0;
  for (const hlo::Shape* array : leaves(shape))
    elements += static_cast<double>(product(array->dims));
  return elements;
}

/// How many of the interpreter's primitives it takes to read or to write an element of this type.
double work_to_convert(ElementType type) {
  if (is_complex(type)) return 2;
  if (info(type).arithmetic == type) return 0;
  return byte_size(type) == 1 ? 8 : 1;
}

/// The interpreter takes some ops an element at a time, for which generated code has vectors.
double work_to_compute(const hlo::Instruction& in) {
  using enum ScalarOp;
  constexpr double kOneAtATime = 8;
  const ScalarOp op = info(in.op).scalar.value_or(add);
  const bool divides = op == divide || op == remainder;
  const bool is_slow = op == ceil || op == round_away || op == round_even || op == popcount ||
                       op == count_leading_zeros || (divides && !is_float(in.shape->element)) ||
                       (is_transcendental(op) && is_complex(in.shape->element));
  return is_slow ? kOneAtATime : 1;
}

/// The interpreter gives each lane one result, so few results leave it a call for every few terms.
/// Only a plain op on real numbers folds whole rows.
double work_to_reduce(const hlo::Computation& code, const hlo::Instruction& in,
                      const EagerCost& reducer) {
  constexpr double kWorkOfCall = 64, kLongestWindow = 64;
  const hlo::Shape* input = code[in.operands[0]].shape;
  const double results = elements_in(leaves(in.shape)[0]);
  // A longer window is a scan, which takes linear time.
  const auto window = static_cast<double>(product(in.attributes.list(hlo::Attr::window_size)));
  const double terms =
      in.op == hlo::Op::reduce ? elements_in(input) : results * std::min(window, kLongestWindow);
  const double conversion = work_to_convert(input->element);
  if (reducer.steps <= 1 && !is_complex(input->element)) return terms * (1 + conversion);
  return terms * (static_cast<double>(reducer.steps) + conversion) *
         (1 + kWorkOfCall / (results + 1));
}

/// The interpreter moves an array in runs of neighbours. Here they are the last dimensions of the
/// result for which `is_in_order` holds.
double work_to_move(const hlo::Shape& result, const auto& is_in_order) {
  constexpr double kPerRun = 64, kMostPerElement = 16;
  double run = 1;
  for (int d = result.rank() - 1; d >= 0 && (result.dims[d] <= 1 || is_in_order(d)); --d) {
    run *= static_cast<double>(std::max<int64_t>(result.dims[d], 1));
  }
  return elements_in(&result) * std::min(kPerRun / run, kMostPerElement);
}

double work_of(const hlo::Computation& code, const hlo::Instruction& in,
               std::span<const EagerCost> callees) {
  using enum hlo::Op;
  const Ints& dims = in.attributes.list(hlo::Attr::dimensions);
  const double elements = elements_in(in.shape);
  switch (in.op) {
    case reduce:
    case reduce_window: return elements + work_to_reduce(code, in, callees[in.calls[0]]);
    case transpose: return work_to_move(*in.shape, [&](int d) { return dims[d] == d; });
    case slice: {
      const Ints& strides = in.attributes.list(hlo::Attr::slice_strides);
      return work_to_move(*in.shape, [&](int d) { return strides[d] == 1; });
    }
    case reverse:
      return elements + work_to_move(*in.shape, [&](int d) { return !contains(dims, d); });
    case gather: {
      const Ints& window = in.attributes.list(hlo::Attr::window_dims);
      return elements + work_to_move(*in.shape, [&](int d) { return contains(window, d); });
    }
    case dot:
    case convolution: {
      // The matrix multiply takes floats. Other types may be summed by a nest.
      if (is_float(in.shape->element)) return elements;
      const double factors =
          elements_in(code[in.operands[0]].shape) * elements_in(code[in.operands[1]].shape);
      return elements + std::sqrt(factors * elements);
    }
    default: break;
  }
  if (!has(in.op, hlo::elementwise)) return in.shape->is_array() ? elements : 0;
  return elements * (work_to_compute(in) + work_to_convert(in.shape->element) +
                     work_to_convert(code[in.operands.back()].shape->element));
}

/// Ops that only pass values on or adapt them count for nothing. How many of them there are depends
/// on whether a program came as HLO or as StableHLO, and its level must not.
EagerCost cost_of_op(const hlo::Computation& code, const hlo::Instruction& in,
                     std::span<const EagerCost> callees) {
  using enum hlo::Op;
  switch (in.op) {
    case parameter:
    case constant:
    case tuple:
    case get_tuple_element:
    case call:
    case copy:
    case broadcast:
    case reshape: return {};
    case transpose:
    case slice: return {.steps = 1, .work = work_of(code, in, callees)};
    case iota: return {.steps = 1};
    // These expand into dozens of ops, which is also how frameworks write them in HLO.
    case erfc:
    case erf_inv:
    case bessel_i1e:
    case lgamma:
    case digamma:
    case polygamma:
    case zeta:
    case next_after: return {.passes = kFewPasses + 1};
    case custom_call:
      if (custom_call_of(in).kind == hlo::CustomCallKind::identity) return {};
      break;
    default: break;
  }
  return {.steps = 1, .passes = 1, .work = work_of(code, in, callees)};
}

}  // namespace

Level choose_level(const hlo::Module& module) {
  std::vector<EagerCost> costs;
  for (const hlo::Computation& computation : module.computations) {
    EagerCost total;
    const auto add = [&](const EagerCost& cost) {
      total.steps += cost.steps;
      total.passes += cost.passes;
      total.work += cost.work;
    };
    for (const hlo::Instruction& in : computation.instructions) {
      add(cost_of_op(computation, in, costs));
      for (const hlo::ComputationId callee : in.calls) {
        if (total.passes <= kFewPasses) add(costs[callee]);
      }
      if (in.op == hlo::Op::while_loop || total.passes > kFewPasses || total.steps > kFewSteps) {
        return Level::o2;
      }
    }
    costs.push_back(total);
  }

  const hlo::Computation& entry = module.entry();
  const double work = std::max(costs.back().work, elements_in(entry[entry.root].shape));
  const bool is_narrow = std::ssize(entry.parameters) + costs.back().steps <= kFewSteps;
  return is_narrow && work <= kCheapWork ? Level::eager : Level::o2;
}

}  // namespace hlod::compiler
