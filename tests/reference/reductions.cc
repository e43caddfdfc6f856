#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

/// This is called with the position of each term of one element of a reduction's result, or with
/// nothing for a term that is padding.
using TermVisitor = std::function<void(std::optional<int64_t> position)>;

/// Reduces the inputs, which are the first half of the operands. The second half holds their
/// initial values.
Arrays reduce_terms(const Step& step,
                    const std::function<void(const Ints& index, const TermVisitor&)>& find_terms) {
  const int count = step.count() / 2;
  Arrays results;
  Scalars initial, terms(count);
  for (int i = 0; i < count; ++i) {
    results.push_back(zeros(step.result(i)));
    initial.push_back(converted(step.operand(count + i).get(0), step.result(i).element));
  }
  Accumulator total(step.callees[0]);
  const TermVisitor add_term = [&](std::optional<int64_t> position) {
    if (!position) return;  // It is padding.
    for (int i = 0; i < count; ++i) {
      terms[i] = converted(step.operand(i).get(*position), initial[i].type);
    }
    total.add(terms);
  };
  for_each_index(step.result().dims, [&](const Ints& index) {
    total.start(initial);
    find_terms(index, add_term);
    const Scalars& totals = total.finish();
    for (int i = 0; i < count; ++i) results[i].set(index, totals[i]);
  });
  return results;
}

}  // namespace

void Accumulator::start(const Scalars& initial) {
  state_ = initial;
  is_wide_ =
      is_float(state_[0].type) && (reducer_.lone_op == Op::add || reducer_.lone_op == Op::multiply);
  if (is_wide_) wide_ = state_[0].real();
}

void Accumulator::add(const Scalars& terms) {
  if (is_wide_) {
    wide_ = reducer_.lone_op == Op::add ? wide_ + terms[0].real() : wide_ * terms[0].real();
    return;
  }
  state_.insert(state_.end(), terms.begin(), terms.end());
  reducer_.apply(state_);
}

const Scalars& Accumulator::finish() {
  if (is_wide_) state_[0] = rounded(state_[0].type, wide_);
  return state_;
}

Window::Window(const Step& step)
    : sizes(step.list(Attr::window_size)),
      strides_(step.list(Attr::window_stride)),
      low_(step.list(Attr::padding_low)),
      window_dilation_(step.list(Attr::window_dilation)),
      base_dilation_(step.list(Attr::base_dilation)) {}

std::optional<int64_t> Window::under(const Ints& place, const Ints& offset,
                                     const Ints& dims) const {
  int64_t position = 0;
  for (size_t d = 0; d < dims.size(); ++d) {
    const auto index = unpadded(place[d] * strides_[d] + offset[d] * window_dilation_[d], low_[d],
                                base_dilation_[d], dims[d]);
    if (!index) return std::nullopt;
    position = position * dims[d] + *index;
  }
  return position;
}

Arrays reduce(const Step& step) {
  const Ints& dims = step.operand(0).type.dims;
  const Ints kept = other_dims(static_cast<int>(dims.size()), step.list(Attr::dimensions));
  const Ints reduced = other_dims(static_cast<int>(dims.size()), kept);
  const Ints reduced_sizes = picked(dims, reduced);
  Ints from(dims.size());
  return reduce_terms(step, [&](const Ints& index, const TermVisitor& visit) {
    for (size_t k = 0; k < kept.size(); ++k) from[kept[k]] = index[k];
    for_each_index(reduced_sizes, [&](const Ints& term) {
      for (size_t k = 0; k < reduced.size(); ++k) from[reduced[k]] = term[k];
      visit(position_of(from, dims));
    });
  });
}

Arrays reduce_window(const Step& step) {
  const Window window(step);
  return reduce_terms(step, [&](const Ints& place, const TermVisitor& visit) {
    for_each_index(window.sizes, [&](const Ints& offset) {
      visit(window.under(place, offset, step.operand(0).type.dims));
    });
  });
}

Arrays select_and_scatter(const Step& step) {
  const Array &x = step.operand(0), &source = step.operand(1);
  const ScalarFunction &keeps = step.callees[0], &combine = step.callees[1];
  const Window window(step);
  Array result = tabulate(x.type, [&](const Ints&) { return step.operand(2).get(0); });
  Scalars scalars;
  for_each_index(source.type.dims, [&](const Ints& place) {
    std::optional<int64_t> chosen;
    for_each_index(window.sizes, [&](const Ints& offset) {
      const std::optional<int64_t> candidate = window.under(place, offset, x.type.dims);
      if (!candidate) return;
      if (chosen) {
        keeps.apply(scalars = {x.get(*chosen), x.get(*candidate)});
        if (scalars[0].bits != 0) return;
      }
      chosen = candidate;
    });
    if (!chosen) return;
    combine.apply(scalars = {result.get(*chosen), source.get(place)});
    result.set(*chosen, scalars[0]);
  });
  return {std::move(result)};
}

}  // namespace hlod::reference
