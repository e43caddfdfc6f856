// Builds a group's nest on demand: asking for an element of the root asks for elements of its
// operands, and so on down to loads. Fusion bounds the depth.

#include "compiler/plan/fusion/group_lowering.h"

#include <limits>
#include <map>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/running_window.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/fusion/scalar_lowering.h"
#include "compiler/plan/op_class.h"

namespace hlod::plan {
namespace {

using hlo::Attr;
using hlo::Id;
using hlo::Instruction;
using hlo::Op;
using hlo::Shape;

/// The dimensions that a group's nest runs over.
struct Domain {
  Ints parallel, reduced;
};

Domain domain_of(const hlo::Computation& code, const Group& group) {
  const Instruction& root = code[group.root];
  const Ints& result = (root.shape->is_tuple() ? root.shape->members[0] : root.shape)->dims;
  const auto operand = [&](int number) -> const Ints& {
    return code[root.operands[number]].shape->dims;
  };
  switch (root.op) {
    case Op::reduce: {
      Ints dims = root.attributes.list(Attr::dimensions);
      std::ranges::sort(dims);
      return {result, picked(operand(0), dims)};
    }
    case Op::reduce_window:
      if (const std::optional<hlo::Scan> scan = hlo::as_running_window(root)) {
        return {picked(result, other_dims(static_cast<int>(result.size()), Ints{scan->dim})),
                {result[scan->dim]}};
      }
      return {result, root.attributes.list(Attr::window_size)};
    case Op::dot: return {result, {operand(0).back()}};
    case Op::convolution: {
      Ints outputs = result;
      outputs.back() = root.attributes.number(Attr::feature_groups);
      outputs.push_back(result.back() / outputs.back());
      return {outputs, {operand(1).begin(), operand(1).end() - 1}};
    }
    case Op::pad: return {group.operand == 0 ? operand(0) : result};
    case Op::concatenate:
    case Op::dynamic_update_slice: return {operand(group.operand)};
    default: return {result};
  }
}

/// Makes one attempt at a group's nest, over given axes. Indexer::refine may ask for another.
class GroupBuilder {
 public:
  GroupBuilder(const hlo::Module& module, const hlo::Computation& code, const Fusion& fusion,
               int group, const Domain& domain, const IterationSpace& space)
      : module_(module),
        code_(code),
        fusion_(fusion),
        number_(group),
        group_(fusion.groups[group]),
        root_(code[group_.root]),
        domain_(domain),
        indexer_(space, b_),
        parallel_(indexer_.coordinates(0, std::ssize(domain.parallel))),
        reduced_(indexer_.coordinates(std::ssize(domain.parallel), std::ssize(domain.reduced))),
        point_(indexer_.flatten(parallel_, domain.parallel)) {
    b_.nest().extents = space.extents();
    b_.nest().parallel_axes = space.axes_of_first(std::ssize(domain.parallel));
  }

  void build() {
    Address identity = point_;
    switch (root_.op) {
      case Op::reduce: identity = reduce(); break;
      case Op::reduce_window: reduce_window(); break;
      case Op::dot: dot(); break;
      case Op::convolution: convolution(); break;
      case Op::concatenate:
      case Op::pad:
      case Op::dynamic_update_slice:
        store(b_.nest().stores, {group_.root}, element(root_.operands[group_.operand], point_),
              indexer_.flatten(placed(), root_.shape->dims));
        break;
      default: store(b_.nest().stores, {group_.root}, element(group_.root, point_), point_);
    }
    for (const Id id : group_.side_results) {
      store(b_.nest().stores, {id}, element(id, identity), identity);
    }
  }

  const Indexer& indexer() const { return indexer_; }
  LoweredGroup finish() { return {b_.finish(), std::move(buffers_)}; }

 private:
  NodeId element(Id id, Address at) {
    id = without_reshapes(code_, id);
    if (code_[id].shape->elements() == 1) at = indexer_.constant(0);
    const int stored_by = fusion_.stored_by[id];
    if (stored_by != Fusion::kInlined && stored_by != number_) {
      at.buffer = buffer({id});
      return b_.load(code_[id].shape->element, at);
    }
    const auto [entry, is_new] = elements_.try_emplace({id, at});
    if (is_new) entry->second = compute(code_[id], at);
    return entry->second;
  }

  NodeId compute(const Instruction& in, const Address& at) {
    switch (in.op) {
      case Op::constant: return b_.literal(in.shape->element, module_.literal(in));
      case Op::iota: return iota(in, at);
      case Op::dynamic_slice: return dynamic_slice(in, at);
      case Op::gather: return gather(in, at);
      default: break;
    }
    if (has(in.op, hlo::view)) {
      return element(in.operands[0], indexer_.through_view(in, shape(in.operands[0]), at));
    }
    if (const std::optional<NodeId> fused = multiply_add(in, at)) return *fused;
    std::vector<NodeId> operands;
    for (const Id operand : in.operands) operands.push_back(element(operand, at));
    return lower_elementwise(b_, in, operands);
  }

  /// Only a product with no other user is fused, so no two users ever see it rounded differently.
  std::optional<NodeId> multiply_add(const Instruction& in, const Address& at) {
    const ElementType type = in.shape->element;
    if ((in.op != Op::add && in.op != Op::subtract) ||
        (type != ElementType::f32 && type != ElementType::f64)) {
      return std::nullopt;
    }
    const int side = fusion_.contracted[in.operands[1]] ? 1 : 0;
    if (!fusion_.contracted[in.operands[side]]) return std::nullopt;
    const hlo::Ids& factors = code_[in.operands[side]].operands;
    NodeId x = element(factors[0], at);
    const NodeId y = element(factors[1], at);
    NodeId addend = element(in.operands[1 - side], at);
    if (in.op == Op::subtract) {
      NodeId& subtracted = side == 1 ? x : addend;
      subtracted = b_.apply(ScalarOp::negate, subtracted);
    }
    return b_.apply(ScalarOp::multiply_add, x, y, addend);
  }

  NodeId iota(const Instruction& in, const Address& at) {
    const int64_t dim = in.attributes.number(Attr::index);
    const bool fits = in.shape->dims[dim] <= std::numeric_limits<int32_t>::max();
    return b_.convert(b_.index(fits ? ElementType::s32 : ElementType::s64,
                               indexer_.unflatten(at, in.shape->dims)[dim]),
                      in.shape->element);
  }

  /// Moves `window` to the clamped starts that operands `first` and on give.
  Coordinates moved(Coordinates window, const Instruction& in, int first, const Ints& whole,
                    const Ints& sizes) {
    for (size_t d = 0; d < window.size(); ++d) {
      const NodeId start = element(in.operands[first + d], indexer_.constant(0));
      window[d] = window[d] + indexer_.clamped(start, whole[d] - sizes[d]);
    }
    return window;
  }

  NodeId dynamic_slice(const Instruction& in, const Address& at) {
    const Ints& whole = shape(in.operands[0]).dims;
    const Coordinates from =
        moved(indexer_.unflatten(at, in.shape->dims), in, 1, whole, in.shape->dims);
    return element(in.operands[0], indexer_.flatten(from, whole));
  }

  NodeId gather(const Instruction& in, const Address& at) {
    const auto list = [&](Attr attr) -> const Ints& { return in.attributes.list(attr); };
    const Shape& operand = shape(in.operands[0]);
    const Coordinates out = indexer_.unflatten(at, in.shape->dims);

    Ints index_dims = shape(in.operands[1]).dims;
    const int64_t vector_dim = in.attributes.number(Attr::index_vector_dim);
    if (vector_dim == std::ssize(index_dims)) index_dims.push_back(1);
    Coordinates in_indices;
    for (const int64_t d : other_dims(in.shape->rank(), list(Attr::window_dims))) {
      in_indices.push_back(out[d]);
    }
    in_indices.insert(in_indices.begin() + vector_dim, indexer_.constant(0));

    Coordinates from(operand.rank(), indexer_.constant(0));
    const Ints& batching = list(Attr::operand_batching_dims);
    const Ints spanned = other_dims(operand.rank(), joined({list(Attr::collapsed_dims), batching}));
    for (size_t i = 0; i < spanned.size(); ++i) from[spanned[i]] = out[list(Attr::window_dims)[i]];
    for (size_t i = 0; i < batching.size(); ++i) {
      from[batching[i]] = in_indices[list(Attr::index_batching_dims)[i]];
    }
    for (int64_t i = 0; i < std::ssize(list(Attr::index_map)); ++i) {
      const int64_t d = list(Attr::index_map)[i];
      in_indices[vector_dim] = indexer_.constant(i);
      const NodeId start = element(in.operands[1], indexer_.flatten(in_indices, index_dims));
      const int64_t size = std::max<int64_t>(list(Attr::slice_sizes)[d], 1);
      from[d] = from[d] + indexer_.clamped(start, operand.dims[d] - size);
    }
    return element(in.operands[0], indexer_.flatten(from, operand.dims));
  }

  /// The coordinates in a placement's result that the current point writes.
  Coordinates placed() {
    Coordinates to = parallel_;
    if (root_.op == Op::dynamic_update_slice) {
      return moved(to, root_, 2, root_.shape->dims, domain_.parallel);
    }
    if (root_.op == Op::concatenate) {
      to[root_.attributes.number(Attr::dimensions)].offset += group_.start;
    } else if (group_.operand == 0) {
      for (size_t d = 0; d < to.size(); ++d) {
        to[d] = to[d] * (root_.attributes.list(Attr::padding_interior)[d] + 1) +
                indexer_.constant(root_.attributes.list(Attr::padding_low)[d]);
      }
    }
    return to;
  }

  /// Gives the element of the operands that each point reads.
  Address reduce() {
    Coordinates from;
    auto parallel = parallel_.begin(), reduced = reduced_.begin();
    for (int d = 0; d < shape(root_.operands[0]).rank(); ++d) {
      from.push_back(
          *(contains(root_.attributes.list(Attr::dimensions), d) ? reduced : parallel)++);
    }
    Address at = flatten(from, 0);
    accumulate(at);
    return at;
  }

  void reduce_window() {
    const std::optional<hlo::Scan> scan = hlo::as_running_window(root_);
    scan ? run_along(*scan) : accumulate(flatten(under_window(0, parallel_.size()), 0));
  }

  /// Stores the totals after each step.
  void run_along(hlo::Scan scan) {
    Coordinates from = parallel_;
    const Address end = indexer_.constant(domain_.reduced[0] - 1);
    from.insert(from.begin() + scan.dim, scan.backward ? end + reduced_[0] * -1 : reduced_[0]);
    const Address at = flatten(from, 0);

    const hlo::Computation& combine = module_.computations[root_.calls[0]];
    const std::optional<ScalarOp> op = as_fold_op(combine);
    const int arrays = static_cast<int>(root_.operands.size() / 2);
    std::vector<NodeId> initials, totals, terms;
    for (int i = 0; i < arrays; ++i) {
      const ElementType type = combine[combine.parameters[i]].shape->element;
      const auto operand = [&](int number) {
        const NodeId value = b_.convert(element(root_.operands[number], at), type);
        return op ? b_.widen(value) : value;
      };
      initials.push_back(operand(arrays + i));
      terms.push_back(operand(i));
      totals.push_back(b_.accumulator(b_.type(terms.back()), i));
    }
    std::vector<NodeId> arguments = totals;
    arguments.insert(scan.backward ? arguments.begin() : arguments.end(), terms.begin(),
                     terms.end());
    const std::vector<NodeId> next = op ? std::vector{b_.apply(*op, totals[0], terms[0])}
                                        : lower_application(b_, module_, combine, arguments);
    std::vector<NodeId> results = next;
    if (scan.backward && !op) {  // A window begins with the initial value, whichever way it faces.
      results.insert(results.begin(), initials.begin(), initials.end());
      results = lower_application(b_, module_, combine, results);
    }
    for (int i = 0; i < arrays; ++i) {
      b_.nest().accumulators.push_back({totals[i], initials[i], next[i]});
      const ElementType type = shape(root_.operands[i]).element;
      store(b_.nest().stores, {group_.root, i}, b_.convert(results[i], type), at);
    }
  }

  Coordinates under_window(size_t first_dim, size_t dims) const {
    Coordinates from;
    for (size_t d = 0; d < dims; ++d) {
      from.push_back(parallel_[first_dim + d] * root_.attributes.list(Attr::window_stride)[d] +
                     reduced_[d] * root_.attributes.list(Attr::window_dilation)[d]);
    }
    return from;
  }

  void dot() {
    Coordinates left = parallel_, right = parallel_;
    left.back() = right[right.size() - 2] = reduced_[0];
    sum_products(left, right);
  }

  void convolution() {
    const size_t spatial = reduced_.size() - 1;
    const Address& group = parallel_[spatial + 1];
    Coordinates input = under_window(1, spatial), kernel = reduced_;
    input.insert(input.begin(), parallel_[0]);
    input.push_back(group * domain_.reduced.back() + reduced_.back());
    kernel.push_back(group * domain_.parallel.back() + parallel_.back());
    sum_products(input, kernel);
  }

  void sum_products(const Coordinates& left, const Coordinates& right) {
    const ElementType type = root_.shape->element;
    const NodeId x = element(root_.operands[0], flatten(left, 0));
    const NodeId y = element(root_.operands[1], flatten(right, 1));
    const NodeId product = b_.apply(scalar_op_for(ScalarOp::multiply, type), x, y);
    const NodeId total = fold(scalar_op_for(ScalarOp::add, type), b_.bits(type, 0), product);
    store(b_.nest().totals, {group_.root}, total, point_);
  }

  /// Reduces the elements at `at` with the root's computation.
  void accumulate(const Address& at) {
    const hlo::Computation& combine = module_.computations[root_.calls[0]];
    const int arrays = static_cast<int>(root_.operands.size() / 2);
    std::vector<NodeId> initials, totals, arguments;
    for (int i = 0; i < arrays; ++i) {
      const ElementType type = combine[combine.parameters[i]].shape->element;
      initials.push_back(b_.convert(element(root_.operands[arrays + i], at), type));
      totals.push_back(b_.accumulator(type, i));
      arguments.push_back(b_.convert(element(root_.operands[i], at), type));
    }
    if (const std::optional<ScalarOp> op = as_fold_op(combine)) {
      const NodeId initial = b_.widen(initials[0]);
      const NodeId value = b_.widen(arguments[0]);
      if (is_harmless_start(*op, b_[initial])) {
        totals[0] = fold(*op, initial, value);
      } else {
        const NodeId identity =
            b_.bits(b_.type(value), identity_of(*op, b_.type(value)).value_or(0));
        totals[0] = b_.apply(*op, initial, fold(*op, identity, value));
      }
    } else {
      arguments.insert(arguments.begin(), totals.begin(), totals.end());
      const std::vector<NodeId> next = lower_application(b_, module_, combine, arguments);
      for (int i = 0; i < arrays; ++i) {
        b_.nest().accumulators.push_back({totals[i], initials[i], next[i]});
      }
    }
    for (int i = 0; i < arrays; ++i) {
      const Shape* result = root_.shape->is_tuple() ? root_.shape->members[i] : root_.shape;
      store(b_.nest().totals, {group_.root, i}, b_.convert(totals[i], result->element), point_);
    }
  }

  NodeId fold(ScalarOp op, NodeId initial, NodeId value) {
    const NodeId total = b_.accumulator(b_.type(value), 0);
    b_.nest().accumulators.push_back({total, initial, b_.apply(op, total, value)});
    return total;
  }

  void store(std::vector<Store>& stores, Value to, NodeId node, Address at) {
    at.buffer = buffer(to);
    stores.push_back({node, b_.address(at)});
  }

  int buffer(Value value) {
    const auto [entry, is_new] = buffer_numbers_.emplace(value, buffers_.size());
    if (is_new) buffers_.push_back(value);
    return entry->second;
  }

  Address flatten(const Coordinates& at, int operand) const {
    return indexer_.flatten(at, shape(root_.operands[operand]).dims);
  }
  const Shape& shape(Id id) const { return *code_[id].shape; }

  const hlo::Module& module_;
  const hlo::Computation& code_;
  const Fusion& fusion_;
  int number_;
  const Group& group_;
  const Instruction& root_;
  const Domain& domain_;
  NestBuilder b_;
  Indexer indexer_;
  Coordinates parallel_, reduced_;
  Address point_;  ///< The row-major number of the point, over the parallel dimensions.
  std::map<std::pair<Id, Address>, NodeId> elements_;
  std::map<Value, int> buffer_numbers_;
  std::vector<Value> buffers_;
};

}  // namespace

LoweredGroup lower_group(const hlo::Module& module, const hlo::Computation& computation,
                         const Fusion& fusion, int group) {
  const Domain domain = domain_of(computation, fusion.groups[group]);
  for (IterationSpace space(joined({domain.parallel, domain.reduced}));;) {
    GroupBuilder builder(module, computation, fusion, group, domain, space);
    builder.build();
    if (!builder.indexer().refine(space)) return builder.finish();
  }
}

}  // namespace hlod::plan
