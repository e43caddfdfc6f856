// The row of factors of each op.

#include "compiler/passes/spmd/factors.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/passes/spmd/graph.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {
namespace {

using enum Factor::Role;
using hlo::Attr;
using hlo::Op;

/// Writes the row of one node. Arrays are numbered as in Row::arrays.
class RowWriter {
 public:
  RowWriter(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), result_(std::ssize(node.operands)) {
    for (const ValueIds* ids : {&node.operands, &node.results}) {
      for (const ValueId id : *ids) {
        shapes_.push_back(graph[id].shape);
        row_.arrays.emplace_back(shapes_.back()->rank());
      }
    }
  }

  Row write() && {
    const auto is_empty = [](const hlo::Shape* shape) { return shape->elements() == 0; };
    if (std::ranges::none_of(shapes_, is_empty)) node_.edge == hlo::Edge::none ? op() : edge();
    row_.linear = linear_operands();
    return std::move(row_);
  }

 private:
  struct Dim {
    int64_t array, dim;
  };
  using Dims = std::vector<Dim>;

  void op() {
    const Op op = node_.instruction.op;
    switch (op) {
      case Op::copy:
      case Op::map:
      case Op::iota:
      case Op::stochastic_convert: return aligned();
      case Op::bitcast_convert: return batch(std::min(rank(0), rank(result_)));
      case Op::broadcast: return broadcast();
      case Op::transpose: return transpose();
      case Op::reshape: return reshape();
      case Op::slice: return aligned([&](int64_t d) { return shifted_if(resizes(d)); });
      case Op::reverse: return aligned([&](int64_t d) { return shifted_if(is_named(d)); });
      case Op::pad: return pad();
      case Op::concatenate: return concatenate();
      case Op::dynamic_slice: return dynamic_slice();
      case Op::dynamic_update_slice: return dynamic_update_slice();
      case Op::gather: return gather();
      case Op::scatter: return scatter();
      case Op::reduce: return reduce();
      case Op::reduce_window: return reduce_window();
      case Op::select_and_scatter: return select_and_scatter();
      case Op::dot:
      case Op::ragged_dot: return dot();
      case Op::convolution: return convolution();
      case Op::sort: return aligned([&](int64_t d) { return is_named(d) ? whole : parallel; });
      case Op::topk: return topk();
      case Op::fft: return batch(rank(0) - std::ssize(list(Attr::fft_length)));
      case Op::cholesky: return batch(rank(0) - 2);
      case Op::triangular_solve: return triangular_solve();
      case Op::custom_call: return custom_call();
      case Op::foreign_call: return foreign_call();
      default:
        if (has(op, hlo::elementwise)) aligned();
    }
  }

  Ints linear_operands() {
    const Op op = node_.instruction.op;
    row_.is_product = op == Op::multiply || op == Op::dot || op == Op::convolution;
    if (row_.is_product) return {0, 1};
    switch (op) {
      case Op::negate:
      case Op::real:
      case Op::imag: return {0};
      case Op::convert:
      case Op::divide: return is_exact(0) || is_exact(result_) ? Ints{} : Ints{0};
      case Op::add:
      case Op::subtract:
      case Op::pad:
      case Op::concatenate: return counting(result_);
      case Op::dynamic_update_slice: return {0, 1};
      case Op::select: return {1, 2};
      case Op::reduce: return fold() == Op::add ? Ints{0, 1} : Ints{};
      case Op::scatter:
        return result_ == 3 && (fold() == Op::add || gives_second_operand(reducer())) ? Ints{0, 2}
                                                                                      : Ints{};
      default: return has(op, hlo::view) ? Ints{0} : Ints{};
    }
  }

  // The words that rows are written in.

  int64_t rank(int64_t array) const { return shapes_[array]->rank(); }
  int64_t size(Dim at) const { return shapes_[at.array]->dims[at.dim]; }
  const Ints& list(Attr attr) const { return node_.instruction.attributes.list(attr); }
  int64_t number(Attr attr) const { return node_.instruction.attributes.number(attr); }
  bool is_named(int64_t d) const { return contains(list(Attr::dimensions), d); }
  bool resizes(int64_t d) const { return size({0, d}) != size({result_, d}); }
  bool is_exact(int64_t array) const {
    return !is_float(shapes_[array]->element) && !is_complex(shapes_[array]->element);
  }
  static Factor::Role shifted_if(bool moves) { return moves ? shifted : parallel; }
  const hlo::Computation& reducer() const {
    return graph_.module.computations[node_.instruction.calls[0]];
  }
  std::optional<Op> fold() const { return fold_op(reducer()); }

  /// Adds a factor, as the minor part so far of each of these dimensions.
  void add(Factor factor, const Dims& dims) {
    if (factor.size == 1 && factor.role != shifted) return;
    for (const auto [array, dim] : dims)
      row_.arrays[array][dim].push_back(std::ssize(row_.factors));
    row_.factors.push_back(factor);
  }
  /// Adds a factor that is the whole of these dimensions.
  void add(Factor::Role role, const Dims& dims) { add({role, size(dims[0])}, dims); }

  /// Dimension `d` of the arrays from `first` to before `end` that have it.
  Dims across(int64_t d, int64_t first = 0, int64_t end = INT64_MAX) const {
    Dims dims;
    for (int64_t array = first; array < std::min(end, std::ssize(shapes_)); ++array) {
      if (d < rank(array)) dims.push_back({array, d});
    }
    return dims;
  }
  static Dims both(Dims some, const Dims& others) {
    some.insert(some.end(), others.begin(), others.end());
    return some;
  }

  /// All the arrays but scalars have one rank, and their dimensions correspond in order.
  template <class RoleOf>
  void aligned(const RoleOf& role_of) {
    for (int64_t d = 0; d < rank(result_); ++d) add(role_of(d), across(d));
  }
  void aligned() { batch(rank(result_)); }
  /// Only the first dimensions correspond, and the op needs the others whole.
  void batch(int64_t count) {
    for (int64_t d = 0; d < count; ++d) add(parallel, across(d));
  }

  // The rows.

  void edge() {
    const int64_t outside = node_.edge == hlo::Edge::enter ? 0 : 1;
    for (int64_t d = 0; d < rank(0); ++d) {
      add({whole, graph_.axes.count(node_.across_edge.dims[d])}, {{outside, d}});
      add(parallel, {{1 - outside, d}, {outside, d}});
    }
  }

  void broadcast() {
    for (int64_t d = 0; d < rank(1); ++d) {
      Dims dims = {{1, d}};
      if (is_named(d)) dims.push_back({0, position_in(list(Attr::dimensions), d)});
      add(parallel, dims);
    }
  }

  void transpose() {
    for (int64_t d = 0; d < rank(1); ++d) add(parallel, {{0, list(Attr::dimensions)[d]}, {1, d}});
  }

  /// Walks both shapes from their major ends. They share a factor wherever both have as many
  /// elements behind them.
  void reshape() {
    Dim at[] = {{0, -1}, {1, -1}};
    int64_t left[] = {1, 1}, behind[] = {1, 1};
    const auto take = [&](int side, int64_t part) {
      left[side] /= part;
      behind[side] *= part;
    };
    while (std::min(behind[0], behind[1]) < shapes_[0]->elements()) {
      const int last = behind[1] < behind[0] ? 1 : 0;
      for (const int side : {0, 1}) {
        for (; left[side] == 1 && behind[side] == behind[last]; left[side] = size(at[side])) {
          ++at[side].dim;
        }
      }
      if (const int64_t shared = std::gcd(left[0], left[1]); behind[0] == behind[1] && shared > 1) {
        add({parallel, shared}, {at[0], at[1]});
        for (const int side : {0, 1}) take(side, shared);
      } else {
        add({whole, left[last]}, {at[last]});
        take(last, left[last]);
      }
    }
  }

  void pad() {
    aligned([&](int64_t d) {
      return shifted_if(resizes(d) || list(Attr::padding_low)[d] != 0 ||
                        list(Attr::padding_high)[d] != 0);
    });
  }

  void concatenate() {
    constexpr int64_t kMostShifted = 8;  // Each operand costs a pass over the result's tile.
    const Factor::Role along = result_ > kMostShifted ? whole : shifted;
    for (int64_t d = 0; d < rank(0); ++d) {
      add({is_named(d) ? along : parallel, size({result_, d}),
           /*must_be_even=*/is_named(d) && node_.roll != 0},
          across(d));
    }
  }

  /// The role of a dimension in which an op looks elements up.
  Factor::Role table_role() const { return can_share_by_or(shapes_[0]->element) ? folded : whole; }

  void dynamic_slice() {
    for (int64_t d = 0; d < rank(0); ++d) {
      resizes(d) ? add(table_role(), {{0, d}}) : add(parallel, across(d));
    }
  }

  void dynamic_update_slice() {
    for (int64_t d = 0; d < rank(0); ++d) {
      // A large update at a known place stays cut. Every device gets the whole of any other.
      const bool is_large = 8 * size({1, d}) > size({0, d});
      if (size({1, d}) == size({0, d})) {
        add(parallel, across(d));
      } else {
        const bool stays_cut = is_large && graph_.integer_at(node_.operands[2 + d]);
        add(shifted, stays_cut ? across(d) : Dims{{0, d}, {result_, d}});
      }
    }
  }

  /// Writes the row that gather and scatter share. `tables(d)` gives a dimension of the arrays that
  /// are indexed, and `windows(d)` one of those that hold a window for each index.
  template <class Tables, class Windows>
  void indexing(int64_t indices, const Tables& tables, const Windows& windows, IntSpan window_sizes,
                Factor::Role of_indexed, Factor::Role of_positions) {
    const Ints& batching = list(Attr::index_batching_dims);
    const Ints index_dims =
        other_dims(static_cast<int>(rank(indices)), list(Attr::index_vector_dim));
    const Ints positions = other_dims(static_cast<int>(index_dims.size() + window_sizes.size()),
                                      list(Attr::window_dims));
    for (size_t i = 0; i < index_dims.size(); ++i) {
      const Dims dims = both({{indices, index_dims[i]}}, windows(positions[i]));
      if (!contains(batching, index_dims[i])) {
        add(of_positions, dims);
        continue;
      }
      const int64_t own = list(Attr::operand_batching_dims)[position_in(batching, index_dims[i])];
      add(parallel, both(dims, tables(own)));
    }
    size_t next = 0;
    for (const int64_t d :
         other_dims(static_cast<int>(rank(0)), list(Attr::operand_batching_dims))) {
      const size_t window = contains(list(Attr::collapsed_dims), d) ? SIZE_MAX : next++;
      const int64_t extent = window == SIZE_MAX ? 1 : window_sizes[window];
      if (extent > 1 && extent == size({0, d})) {
        add(parallel, both(tables(d), windows(list(Attr::window_dims)[window])));
      } else {
        add(extent == 1 && contains(list(Attr::index_map), d) ? of_indexed : whole, tables(d));
      }
    }
  }

  void gather() {
    indexing(
        1, [](int64_t d) { return Dims{{0, d}}; }, [](int64_t d) { return Dims{{2, d}}; },
        picked(shapes_[2]->dims, list(Attr::window_dims)), table_role(), parallel);
  }

  void scatter() {
    const int64_t count = result_ / 2;
    const bool folds = count == 1 && fold() && shapes_[0] == shapes_[result_] &&
                       shapes_[2]->element == shapes_[0]->element;
    indexing(
        count, [&](int64_t d) { return both(across(d, 0, count), across(d, result_)); },
        [&](int64_t d) { return across(d, count + 1, result_); },
        picked(shapes_[count + 1]->dims, list(Attr::window_dims)), shifted, folds ? folded : whole);
  }

  void reduce() {
    for (int64_t d = 0, kept = 0; d < rank(0); ++d) {
      const Dims operands = across(d, 0, result_);
      is_named(d) ? add(folded, operands) : add(parallel, both(operands, across(kept++, result_)));
    }
  }

  void topk() {
    batch(rank(0) - 1);
    add({shifted, size({0, rank(0) - 1}), /*must_be_even=*/true}, {{0, rank(0) - 1}});
  }

  /// `w` is a dimension of the window, which slides over `extent` elements.
  Factor::Role window_role(int64_t w, int64_t extent) const {
    const int64_t reach = (list(Attr::window_size)[w] - 1) * list(Attr::window_dilation)[w] + 1;
    if (reach == 1 && list(Attr::window_stride)[w] == 1 && is_unpadded(w)) return parallel;
    // A halo would be most of the array. And a running sum must stay one, or it takes square time.
    return 2 * reach > extent * list(Attr::base_dilation)[w] ? whole : shifted;
  }
  bool is_unpadded(int64_t w) const {
    return list(Attr::padding_low)[w] == 0 && list(Attr::padding_high)[w] == 0 &&
           list(Attr::base_dilation)[w] == 1;
  }

  /// A window skips its padding, for which only an identity can stand.
  void reduce_window() {
    aligned(
        [&](int64_t d) { return is_unpadded(d) || fold() ? window_role(d, size({0, d})) : whole; });
  }

  /// No value can stand for a missing element here, so only windows that lie side by side are cut.
  void select_and_scatter() {
    for (int64_t d = 0; d < rank(0); ++d) {
      const int64_t extent = list(Attr::window_size)[d];
      const Dims operands = {{0, d}, {result_, d}};
      if (is_unpadded(d) && list(Attr::window_stride)[d] == extent &&
          list(Attr::window_dilation)[d] == 1 && size({1, d}) * extent == size({0, d})) {
        add(parallel, both({{1, d}}, operands));
        add({whole, extent}, operands);
      } else {
        add(whole, operands);
      }
    }
  }

  /// A ragged dot needs its ragged dimension and its groups whole, as it does any dimension along
  /// which the sizes of the groups differ.
  void dot() {
    const Ints batch[] = {list(Attr::lhs_batch), list(Attr::rhs_batch)};
    const Ints summed[] = {list(Attr::lhs_contracting), list(Attr::rhs_contracting)};
    const bool is_ragged = node_.instruction.op == Op::ragged_dot;
    const auto role = [&](int64_t side, int64_t d, Factor::Role usual) {
      return is_ragged && side == 0 && (rank(2) > 1 || d == number(Attr::lhs_ragged)) ? whole
                                                                                      : usual;
    };
    int64_t next = is_ragged && contains(summed[0], number(Attr::lhs_ragged)) ? 1 : 0;
    for (size_t i = 0; i < batch[0].size(); ++i) {
      add(role(0, batch[0][i], parallel), {{0, batch[0][i]}, {1, batch[1][i]}, {result_, next++}});
    }
    for (const int64_t side : {0, 1}) {
      const Ints taken =
          joined({batch[side], summed[side], side == 1 ? list(Attr::rhs_group) : Ints()});
      for (const int64_t d : other_dims(static_cast<int>(rank(side)), taken)) {
        add(role(side, d, parallel), {{side, d}, {result_, next++}});
      }
    }
    for (size_t i = 0; i < summed[0].size(); ++i) {
      add(role(0, summed[0][i], sum_role()), {{0, summed[0][i]}, {1, summed[1][i]}});
    }
  }

  /// Padding and halos enter a sum of products as zeros, which one type lacks.
  Factor::Role sum_role() const {
    const auto lacks_zero = [&](int array) {
      return shapes_[array]->element == ElementType::f8e8m0fnu;
    };
    return lacks_zero(0) || lacks_zero(1) ? whole : folded;
  }

  void convolution() {
    const Ints &input = list(Attr::input_dims), &kernel = list(Attr::kernel_dims),
               &output = list(Attr::output_dims);
    const int64_t spatial = rank(0) - 2;
    const Dim kernel_out{1, kernel.back()}, features_out{2, output.back()};
    const int64_t groups = number(Attr::feature_groups) * number(Attr::batch_groups);
    const int64_t grouped = number(Attr::batch_groups) > 1 ? input.front() : input.back();
    add({parallel, groups}, {{0, grouped}, kernel_out, features_out});
    add(parallel, {{2, output.front()}, {0, input.front()}});
    add({parallel, size(kernel_out) / groups}, {kernel_out, features_out});
    add(sum_role(), {{1, kernel[spatial]}, {0, input.back()}});
    for (int64_t w = 0; w < spatial; ++w) {
      const Dim in{0, input[w + 1]}, taps{1, kernel[w]}, out{2, output[w + 1]};
      // The gradient of a kernel has a large window and few positions.
      if (size(taps) > size(out) && list(Attr::window_reversal)[w] == 0) {
        add({sum_role(), size(taps), /*must_be_even=*/true}, {in, taps});
      } else {
        add(sum_role() == whole ? whole : window_role(w, size(in)), {in, out});
      }
    }
  }

  void triangular_solve() {
    batch(rank(0) - 2);
    add(parallel, across(rank(0) - (number(Attr::left_side) ? 1 : 2), 1));
  }

  void custom_call() {
    using enum hlo::CustomCallKind;
    switch (custom_call_of(node_.instruction).kind) {
      case cholesky:
      case lu:
      case qr:
      case householder_product:
      case eigh:
      case svd: return matrices(rank(0) - 2);
      case tridiagonal_solve: return matrices(rank(0) - 1);
      case top_k: return batch(rank(0) - 1);
      case attention:
      case attention_backward: return batch(1);
      case resize_nearest:
      case resize_nearest_grad: batch(1); return add(parallel, across(3));
      default: return;
    }
  }

  /// JAX's calls of LAPACK take a batch of matrices, or of diagonals, first.
  void foreign_call() {
    const std::string target = foreign_target(node_.instruction);
    if (!target.starts_with("lapack_") || !target.ends_with("_ffi")) return;
    if (node_.operands.empty() || node_.results.empty()) return;
    const int64_t count = rank(0) - (target.find("gtsv") == target.npos ? 2 : 1);
    for (int64_t d = 0; d < count; ++d) {
      const auto differs = [&](Dim at) { return size(at) != size({0, d}); };
      if (std::ranges::any_of(across(d), differs)) return;
    }
    matrices(count);
  }

  /// Padding would be a matrix of junk, on which an iteration may not converge.
  void matrices(int64_t count) {
    for (int64_t d = 0; d < count; ++d)
      add({parallel, size({0, d}), /*must_be_even=*/true}, across(d));
  }

  const Graph& graph_;
  const Node& node_;
  const int64_t result_;  ///< The number of the first result.
  std::vector<const hlo::Shape*> shapes_;
  Row row_;
};

}  // namespace

Row row_of(const Graph& graph, const Node& node) { return RowWriter(graph, node).write(); }

Row identity_row(const hlo::Shape& shape) {
  Row row{.arrays = {2, std::vector<Ints>()}};
  for (const int64_t size : shape.dims) {
    for (std::vector<Ints>& array : row.arrays) array.push_back({std::ssize(row.factors)});
    row.factors.push_back({parallel, size});
  }
  return row;
}

}  // namespace hlod::spmd
