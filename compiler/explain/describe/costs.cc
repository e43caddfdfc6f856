#include "compiler/explain/describe/costs.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/ir/attention.h"
#include "compiler/ir/dim_lists.h"

namespace hlod::compiler {
namespace {

using hlo::Attr;
using hlo::Computation;
using hlo::Id;
using hlo::Instruction;
using hlo::Op;
using hlo::Shape;

double elements_of(const Shape* shape) {
  return static_cast<double>((shape->is_tuple() ? shape->members.at(0) : shape)->elements());
}

double bytes_of(const Shape* shape) {
  double bytes = 0;
  for (const Shape* leaf : hlo::leaves(shape)) bytes += static_cast<double>(leaf->bytes());
  return bytes;
}

double volume(IntSpan dims) {
  return std::reduce(dims.begin(), dims.end(), 1.0, std::multiplies());
}

/// Counts the pairs of a tap and an output along one dimension of a convolution that meet an
/// element of the input, rather than padding or a hole.
double useful_taps(const Instruction& in, size_t dim, int64_t inputs, int64_t outputs) {
  const auto of = [&](Attr attr) { return in.attributes.list(attr)[dim]; };
  const int64_t stride = of(Attr::window_stride), spacing = of(Attr::base_dilation);
  const int64_t last_input = (inputs - 1) * spacing, period = spacing / std::gcd(stride, spacing);
  double taps = 0;
  for (int64_t tap = 0; tap < of(Attr::window_size); ++tap) {
    const int64_t start = tap * of(Attr::window_dilation) - of(Attr::padding_low);
    if (start > last_input) break;
    int64_t first = start < 0 ? (stride - 1 - start) / stride : 0;
    const int64_t end = std::min(outputs, (last_input - start) / stride + 1);
    const int64_t limit = std::min(end, first + period);
    while (first < limit && (start + first * stride) % spacing != 0) ++first;
    const int64_t hits = first < limit ? (end - first + period - 1) / period : 0;
    taps += static_cast<double>(hits);
  }
  return taps;
}

double convolution_flops(const Instruction& in, const Shape& input) {
  const Ints& input_dims = in.attributes.list(Attr::input_dims);
  const Ints& output_dims = in.attributes.list(Attr::output_dims);
  const size_t spatial = input_dims.size() - 2;
  double flops =
      2 * volume(Ints{in.shape->dims[output_dims.front()], in.shape->dims[output_dims.back()],
                      input.dims[input_dims.back()] / in.attributes.number(Attr::feature_groups)});
  for (size_t d = 0; d < spatial; ++d) {
    flops *= useful_taps(in, d, input.dims[input_dims[d + 1]], in.shape->dims[output_dims[d + 1]]);
  }
  return flops;
}

/// Whether the op reads no more of its first operand than its result holds.
bool takes_a_piece(Op op) { return op == Op::slice || op == Op::dynamic_slice || op == Op::gather; }

class CostCounter {
 public:
  explicit CostCounter(const hlo::Module& module) : module_(module) {
    for (const Computation& code : module.computations) totals_.push_back(total(code));
  }

  Costs entry() const { return totals_.back(); }

 private:
  Costs total(const Computation& code) const {
    Costs sum;
    std::vector<bool> is_live(code.size());
    is_live[code.root] = true;
    for (Id id = code.root; id >= 0; --id) {
      if (!is_live[id]) continue;
      for (const Id operand : code[id].operands) is_live[operand] = true;
      const Costs own = arithmetic(code, code[id]);
      sum.flops += own.flops;
      sum.transcendentals += own.transcendentals;
      sum.bytes_accessed += traffic(code, code[id]);
    }
    return sum;
  }

  /// Combines one cost of the computations that a loop, a branch or a call runs.
  double of_callees(const Instruction& in, double Costs::* cost) const {
    double all = 0;
    for (const hlo::ComputationId callee : in.calls) {
      const double own = totals_[callee].*cost;
      all = in.op == Op::conditional ? std::max(all, own) : all + own;
    }
    return all;
  }

  Costs arithmetic(const Computation& code, const Instruction& in) const {
    const auto operand = [&](size_t i) { return code[in.operands[i]].shape; };
    const auto list = [&](Attr attr) -> const Ints& { return in.attributes.list(attr); };
    const auto applied = [&](double times, size_t callee = 0) {
      const Costs& once = totals_[in.calls[callee]];
      return Costs{times * once.flops, times * once.transcendentals};
    };
    switch (in.op) {
      case Op::call:
      case Op::fusion:
      case Op::while_loop:
      case Op::conditional:
        return {of_callees(in, &Costs::flops), of_callees(in, &Costs::transcendentals)};
      case Op::map: return applied(elements_of(in.shape));
      case Op::reduce:
        return applied(std::max(elements_of(operand(0)) - elements_of(in.shape), 0.0));
      case Op::reduce_window:
        return applied((volume(list(Attr::window_size)) - 1) * elements_of(in.shape));
      case Op::scatter: return applied(elements_of(operand(in.operands.size() - 1)));
      case Op::select_and_scatter: {
        const double windows = elements_of(operand(1));
        const Costs select = applied(windows * (volume(list(Attr::window_size)) - 1));
        const Costs scatter = applied(windows, 1);
        return {select.flops + scatter.flops, select.transcendentals + scatter.transcendentals};
      }
      case Op::dot:
      case Op::ragged_dot:
        return {2 * elements_of(in.shape) *
                volume(picked(operand(0)->dims, list(Attr::lhs_contracting)))};
      case Op::convolution: return {convolution_flops(in, *operand(0))};
      case Op::custom_call: {
        if (!is_attention(in)) break;
        using enum hlo::Attention::Operand;
        const int64_t depth = operand(key)->dims[3], both = depth + operand(value)->dims[3];
        const int64_t terms = hlo::Attention(in).is_backward ? 2 * both + depth : both;
        const double scores = elements_of(operand(bias));
        return {2 * scores * static_cast<double>(terms), scores};
      }
      case Op::sort: {
        const auto count = static_cast<uint64_t>(operand(0)->elements());
        return {elements_of(operand(0)) * static_cast<double>(std::bit_width(count - 1))};
      }
      case Op::fft: {
        double flops = 8 * elements_of(operand(0));
        for (const int64_t length : list(Attr::fft_length)) {
          flops *= static_cast<double>(std::bit_width(static_cast<uint64_t>(length) >> 1));
        }
        return {flops};
      }
      case Op::triangular_solve:
        return {2 * static_cast<double>(operand(0)->dims.back()) * elements_of(operand(1))};
      case Op::cholesky:
        return {static_cast<double>(in.shape->dims.back()) * elements_of(in.shape) / 3};
      case Op::all_reduce: {
        double flops = 0;
        for (const Shape* leaf : hlo::leaves(in.shape)) flops += elements_of(leaf);
        return {flops};
      }
      case Op::rng: return {0, elements_of(in.shape)};
      case Op::rng_bit_generator: return {0, elements_of(hlo::leaves(in.shape).back())};
      case Op::fma: return {2 * elements_of(in.shape)};
      case Op::bitcast_convert: return {elements_of(in.shape)};
      default: break;
    }
    if (!has(in.op, hlo::elementwise)) return {};
    return is_transcendental(in.op) ? Costs{0, elements_of(in.shape)}
                                    : Costs{elements_of(in.shape)};
  }

  double traffic(const Computation& code, const Instruction& in) const {
    const auto operands_from = [&](size_t first) {
      double bytes = 0;
      for (const Id id : std::span(in.operands).subspan(first)) bytes += bytes_of(code[id].shape);
      return bytes;
    };
    switch (in.op) {
      case Op::parameter:
      case Op::constant:
      case Op::tuple:
      case Op::get_tuple_element:
      case Op::opt_barrier:
      case Op::reshape: return 0;
      case Op::call:
      case Op::while_loop:
      case Op::conditional: return of_callees(in, &Costs::bytes_accessed);
      case Op::fusion: return traffic_of_fusion(module_.computations[in.calls[0]]);
      // These two touch their targets only where they update them.
      case Op::dynamic_update_slice: return bytes_of(code[in.operands[1]].shape) + operands_from(1);
      case Op::scatter: {
        const size_t targets = in.operands.size() / 2;
        return operands_from(targets) + 2 * operands_from(targets + 1);
      }
      default:
        return bytes_of(in.shape) +
               (takes_a_piece(in.op) ? bytes_of(in.shape) + operands_from(1) : operands_from(0));
    }
  }

  /// Counts the results, and as much of each parameter as its users read.
  static double traffic_of_fusion(const Computation& code) {
    std::vector<double> read(code.size());
    double bytes = bytes_of(code[code.root].shape);
    for (Id id = code.root; id >= 0; --id) {
      const Instruction& in = code[id];
      const double whole = bytes_of(in.shape);
      const double own = id == code.root ? whole : std::min(read[id], whole);
      if (in.op == Op::parameter) bytes += own;
      if (in.op == Op::dynamic_update_slice) bytes += bytes_of(code[in.operands[1]].shape) - whole;
      for (size_t i = in.op == Op::dynamic_update_slice ? 1 : 0; i < in.operands.size(); ++i) {
        const bool is_viewed = i == 0 && has(in.op, hlo::view);
        read[in.operands[i]] += is_viewed ? own : bytes_of(code[in.operands[i]].shape);
      }
    }
    return bytes;
  }

  const hlo::Module& module_;
  std::vector<Costs> totals_;  ///< By computation.
};

}  // namespace

bool is_transcendental(Op op) {
  if (has(op, hlo::formula)) return op != Op::mulhi && op != Op::square && op != Op::next_after;
  const std::optional<ScalarOp> scalar = info(op).scalar;
  return op == Op::sqrt || op == Op::rsqrt || (scalar && hlod::is_transcendental(*scalar));
}

Costs count_costs(const hlo::Module& module) { return CostCounter(module).entry(); }

}  // namespace hlod::compiler
