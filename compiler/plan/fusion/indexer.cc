#include "compiler/plan/fusion/indexer.h"

#include <algorithm>
#include <cstdlib>

#include "support/error.h"

namespace hlod::plan {

using hlo::Attr;
using hlo::Op;

IterationSpace::IterationSpace(IntSpan dims) {
  for (const int64_t size : dims) factors_.push_back(size == 1 ? Ints{} : Ints{size});
}

Ints IterationSpace::extents() const {
  Ints all;
  for (const Ints& factors : factors_) all.insert(all.end(), factors.begin(), factors.end());
  return all;
}

int IterationSpace::axes_of_first(int dims) const {
  size_t axes = 0;
  for (int dim = 0; dim < dims; ++dim) axes += factors_[dim].size();
  return static_cast<int>(axes);
}

void IterationSpace::split(int axis, int64_t inner_extent) {
  for (Ints& factors : factors_) {
    if (axis < std::ssize(factors)) {
      factors[axis] /= inner_extent;
      factors.insert(factors.begin() + axis + 1, inner_extent);
      return;
    }
    axis -= static_cast<int>(factors.size());
  }
}

static void add_multiple(Address& sum, const Address& b, int64_t factor) {
  sum.offset += b.offset * factor;
  for (size_t axis = 0; axis < b.strides.size(); ++axis)
    sum.strides[axis] += b.strides[axis] * factor;
  for (const auto [node, stride] : b.terms) sum.terms.push_back({node, stride * factor});
}

Address operator+(Address a, const Address& b) {
  add_multiple(a, b, 1);
  return a;
}

Address operator*(Address a, int64_t factor) {
  a.offset *= factor;
  for (int64_t& stride : a.strides) stride *= factor;
  for (Address::Term& term : a.terms) term.stride *= factor;
  return a;
}

Indexer::Indexer(const IterationSpace& space, NestBuilder& builder)
    : space_(space), extents_(space.extents()), builder_(builder) {
  if (std::ssize(extents_) > kMostAxes) refuse("it would take more than 2^{} steps", kMostAxes);
}

Coordinates Indexer::coordinates(int first, int count) const {
  Coordinates result;
  result.reserve(count);
  int axis = space_.axes_of_first(first);
  for (int dim = first; dim < first + count; ++dim) {
    Address& coordinate = result.emplace_back(constant(0));
    for (const int64_t stride : row_major_strides(space_.factors(dim))) {
      coordinate.strides[axis++] = stride;
    }
  }
  return result;
}

Address Indexer::term(NodeId node, int64_t largest) {
  largest_[node] = largest;
  Address address = constant(0);
  address.terms.push_back({node, 1});
  return address;
}

Address Indexer::clamped(NodeId value, int64_t largest) {
  NestBuilder& b = builder_;
  if (largest == 0) return constant(0);
  const ElementType type = b.type(value);
  if (b[value].op == ScalarOp::constant) {
    const bool negative = is_signed(type) && b[value].value >> (info(type).bits - 1) != 0;
    return constant(negative ? 0 : std::min<uint64_t>(b[value].value, largest));
  }
  value = b.convert(value, is_signed(type) ? ElementType::s64 : ElementType::u64);
  if (is_signed(type)) value = b.apply_with(ScalarOp::maximum, value, 0);
  return term(b.bitcast(b.apply_with(ScalarOp::minimum, value, largest), ElementType::s64),
              largest);
}

Address Indexer::flatten(const Coordinates& coordinates, IntSpan dims) const {
  Address number = constant(0);
  for (size_t d = 0; d < dims.size(); ++d) number = std::move(number) * dims[d] + coordinates[d];
  return number;
}

/// Assigns each variable to the dimension that its stride falls in. If every coordinate then stays
/// in range, the coordinates are the right ones, because a number has only one set of digits in a
/// mixed radix.
std::optional<Coordinates> Indexer::unflatten_linearly(const Address& number, IntSpan dims) {
  const Ints dim_strides = row_major_strides(dims);
  Coordinates coordinates;
  coordinates.reserve(dims.size());
  Ints lowest(dims.size()), highest(dims.size());
  for (size_t d = 0; d < dims.size(); ++d) {
    coordinates.push_back(constant(number.offset / dim_strides[d] % dims[d]));
    lowest[d] = highest[d] = coordinates.back().offset;
  }
  // Finds the dimension of a stride, and the step within it, which is 0 if the stride is not a
  // whole number of steps.
  const auto place = [&](int64_t stride, int64_t largest) {
    size_t d = 0;
    while (dim_strides[d] > std::abs(stride)) ++d;
    const int64_t step = stride % dim_strides[d] == 0 ? stride / dim_strides[d] : 0;
    (step < 0 ? lowest : highest)[d] += step * largest;
    return std::pair(d, step);
  };
  for (int axis = 0; axis < std::ssize(extents_); ++axis) {
    if (number.strides[axis] == 0) continue;
    const auto [d, step] = place(number.strides[axis], extents_[axis] - 1);
    if (step == 0) return std::nullopt;
    coordinates[d].strides[axis] = step;
    const int64_t fits = dims[d] / std::abs(step);
    if (dims[d] % step == 0 && fits > 1 && extents_[axis] > fits && extents_[axis] % fits == 0 &&
        !wanted_split_) {
      wanted_split_ = {axis, fits};
    }
  }
  for (const auto [node, stride] : number.terms) {
    const auto [d, step] = place(stride, largest_.at(node));
    if (step == 0) return std::nullopt;
    coordinates[d].terms.push_back({node, step});
  }
  for (size_t d = 0; d < dims.size(); ++d) {
    if (lowest[d] < 0 || highest[d] >= dims[d]) return std::nullopt;
  }
  return coordinates;
}

Coordinates Indexer::unflatten(const Address& number, IntSpan dims) {
  if (product(dims) == 1) return Coordinates(dims.size(), constant(0));
  if (std::optional<Coordinates> linear = unflatten_linearly(number, dims))
    return std::move(*linear);
  NestBuilder& b = builder_;
  const NodeId whole = b.bitcast(b.index(ElementType::s64, number), ElementType::u64);
  const Ints dim_strides = row_major_strides(dims);
  Coordinates coordinates;
  for (size_t d = 0; d < dims.size(); ++d) {
    const NodeId digit = b.apply_with(
        ScalarOp::remainder, b.apply_with(ScalarOp::divide, whole, dim_strides[d]), dims[d]);
    coordinates.push_back(dims[d] == 1 ? constant(0)
                                       : term(b.bitcast(digit, ElementType::s64), dims[d] - 1));
  }
  return coordinates;
}

Address Indexer::through_view(const hlo::Instruction& view, const hlo::Shape& operand,
                              const Address& number) {
  if (operand.elements() == 1) return constant(0);
  const Coordinates at = unflatten(number, view.shape->dims);
  const Ints& dimensions = view.attributes.list(Attr::dimensions);
  const Ints strides = row_major_strides(operand.dims);
  Address from = constant(0);
  for (int d = 0; d < operand.rank(); ++d) {
    switch (view.op) {
      case Op::broadcast:
        if (operand.dims[d] > 1) add_multiple(from, at[dimensions[d]], strides[d]);
        break;
      case Op::transpose:
        add_multiple(from, at[std::ranges::find(dimensions, d) - dimensions.begin()], strides[d]);
        break;
      case Op::slice:
        add_multiple(from, at[d] * view.attributes.list(Attr::slice_strides)[d], strides[d]);
        from.offset += view.attributes.list(Attr::slice_starts)[d] * strides[d];
        break;
      default: {
        const bool is_reversed = std::ranges::count(dimensions, d) > 0;
        add_multiple(from, at[d], is_reversed ? -strides[d] : strides[d]);
        if (is_reversed) from.offset += (operand.dims[d] - 1) * strides[d];
      }
    }
  }
  return from;
}

bool Indexer::refine(IterationSpace& space) const {
  if (wanted_split_) space.split(wanted_split_->first, wanted_split_->second);
  return wanted_split_.has_value();
}

bool is_static_view(Op op) {
  return has(op, hlo::view) && op != Op::dynamic_slice && op != Op::gather;
}

namespace {

/// Returns one stride for each dimension, if the axes that each was split into are contiguous.
std::optional<Ints> strides_by_dim(const Address& number, const IterationSpace& space, int rank) {
  if (!number.terms.empty()) return std::nullopt;
  Ints strides(rank);
  for (int dim = 0, axis = 0; dim < rank; ++dim) {
    const Ints& factors = space.factors(dim);
    for (size_t i = 0; i < factors.size(); ++i, ++axis) {
      if (i > 0 && strides[dim] != number.strides[axis] * factors[i]) return std::nullopt;
      strides[dim] = number.strides[axis];
    }
  }
  return strides;
}

}  // namespace

bool StridedView::lies_in_words(int64_t dim, int64_t count) const {
  Ints steps = strides;
  steps[dim] = offset;
  return strides[dim] == 1 && std::ranges::all_of(steps, [&](int64_t x) { return x % count == 0; });
}

StridedView as_strided(const hlo::Computation& computation, hlo::Id id) {
  constexpr int kDeepest = 16;
  const hlo::Shape& shape = *computation[id].shape;
  StridedView best{id, 0, row_major_strides(shape.dims)};
  for (IterationSpace space(shape.dims); is_static_view(computation[id].op);) {
    NestBuilder unused;
    Indexer indexer(space, unused);
    Address number = indexer.flatten(indexer.coordinates(0, shape.rank()), shape.dims);
    hlo::Id source = id;
    for (int depth = 0; depth < kDeepest && is_static_view(computation[source].op); ++depth) {
      const hlo::Instruction& view = computation[source];
      source = view.operands[0];
      if (view.op == Op::reshape) continue;
      number = indexer.through_view(view, *computation[source].shape, number);
      if (std::optional<Ints> strides = strides_by_dim(number, space, shape.rank())) {
        best = {source, number.offset, std::move(*strides)};
      }
    }
    if (!indexer.refine(space)) break;
  }
  return best;
}

}  // namespace hlod::plan
