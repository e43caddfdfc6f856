// Evaluates the ops that take their indices from arrays: dynamic slices, gather and scatter.

#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

/// Returns an index as a signed number. An unsigned index that does not fit saturates, and so stays
/// out of range.
int64_t index_from(const Scalar& x) { return rounded(ElementType::s64, x.real()).integer(); }

/// Returns the start indices, which are the operands from `first` on. They are clamped so that a
/// slice of `sizes` lies inside operand 0.
Ints clamped_starts(const Step& step, int first, const Ints& sizes) {
  const Ints& dims = step.operand(0).type.dims;
  Ints starts(dims.size());
  for (int d = 0; d < std::ssize(dims); ++d) {
    starts[d] =
        std::clamp<int64_t>(index_from(step.operand(first + d).get(0)), 0, dims[d] - sizes[d]);
  }
  return starts;
}

/// Relates an index into a gather's result, or a scatter's update, to a window of the operand.
class WindowFinder {
 public:
  WindowFinder(const Step& step, const Array& indices, int windows_rank)
      : start(step.operand(0).type.rank()),
        offset(start.size()),
        window_dims(step.list(Attr::window_dims)),
        spanned_dims(other_dims(
            step.operand(0).type.rank(),
            joined({step.list(Attr::collapsed_dims), step.list(Attr::operand_batching_dims)}))),
        indices_(indices),
        index_map_(step.list(Attr::index_map)),
        operand_batching_(step.list(Attr::operand_batching_dims)),
        index_batching_(step.list(Attr::index_batching_dims)),
        batch_dims_(other_dims(windows_rank, window_dims)),
        vector_dim_(step.number(Attr::index_vector_dim)),
        at_(batch_dims_.size() + 1) {}

  void locate(const Ints& index) {
    for (int64_t i = 0; i < std::ssize(batch_dims_); ++i) {
      at_[i < vector_dim_ ? i : i + 1] = index[batch_dims_[i]];
    }
    for (int64_t k = 0; k < std::ssize(index_map_); ++k) {
      at_[vector_dim_] = k;
      start[index_map_[k]] = index_from(indices_.get(at_));
    }
    for (size_t k = 0; k < operand_batching_.size(); ++k) {
      start[operand_batching_[k]] = at_[index_batching_[k]];
    }
    for (size_t k = 0; k < window_dims.size(); ++k) offset[spanned_dims[k]] = index[window_dims[k]];
  }

  /// locate() sets these to the window's start in the operand, and the element's offset in the
  /// window.
  Ints start, offset;
  const Ints& window_dims;
  const Ints spanned_dims;  ///< The operand's dimension for each of `window_dims`.

 private:
  const Array& indices_;
  const Ints &index_map_, &operand_batching_, &index_batching_;
  const Ints batch_dims_;
  const int64_t vector_dim_;
  /// This indexes the array of indices. Its last item is unused if their vector dimension is
  /// implicit.
  Ints at_;
};

}  // namespace

Arrays dynamic_slice(const Step& step) {
  const Ints& sizes = step.result().dims;
  return {box_of(step.operand(0), clamped_starts(step, 1, sizes), sizes)};
}

Arrays dynamic_update_slice(const Step& step) {
  Array result = step.operand(0);
  const Array& update = step.operand(1);
  const Ints starts = clamped_starts(step, 2, update.type.dims);
  Ints to(starts.size());
  for_each_index(update.type.dims, [&](const Ints& index) {
    for (size_t d = 0; d < to.size(); ++d) to[d] = starts[d] + index[d];
    result.set(to, update.get(index));
  });
  return {std::move(result)};
}

Arrays gather(const Step& step) {
  const Array& x = step.operand(0);
  const Ints& sizes = step.list(Attr::slice_sizes);
  WindowFinder window(step, step.operand(1), step.result().rank());
  Ints from(sizes.size());
  return {tabulate(step.result(), [&](const Ints& index) {
    window.locate(index);
    for (size_t d = 0; d < from.size(); ++d) {
      from[d] =
          std::clamp<int64_t>(window.start[d], 0, x.type.dims[d] - sizes[d]) + window.offset[d];
    }
    return x.get(from);
  })};
}

Arrays scatter(const Step& step) {
  const int count = step.count() / 2;
  Arrays results;
  for (int i = 0; i < count; ++i) {
    results.push_back(tabulate(step.result(i), [&](const Ints& index) {
      return converted(step.operand(i).get(index), step.result(i).element);
    }));
  }
  const Ints& dims = step.result().dims;
  const ArrayType& updates = step.operand(count + 1).type;
  WindowFinder window(step, step.operand(count), updates.rank());
  Ints sizes(dims.size(), 1), to(dims.size());
  for (size_t k = 0; k < window.window_dims.size(); ++k) {
    sizes[window.spanned_dims[k]] = updates.dims[window.window_dims[k]];
  }
  Scalars scalars;
  for_each_index(updates.dims, [&](const Ints& index) {
    window.locate(index);
    for (size_t d = 0; d < dims.size(); ++d) {
      // A window that is even partly outside the operand is dropped whole.
      if (window.start[d] < 0 || window.start[d] > dims[d] - sizes[d]) return;
      to[d] = window.start[d] + window.offset[d];
    }
    scalars.clear();
    for (const Array& result : results) scalars.push_back(result.get(to));
    for (int i = 0; i < count; ++i) {
      scalars.push_back(converted(step.operand(count + 1 + i).get(index), scalars[i].type));
    }
    step.callees[0].apply(scalars);
    for (int i = 0; i < count; ++i) results[i].set(to, scalars[i]);
  });
  return results;
}

}  // namespace hlod::reference
