#include "tests/reference/ops.h"

namespace hlod::reference {

void for_each_row(const Ints& dims, int64_t dim, const std::function<void(const Ints&)>& visit) {
  Ints corners = dims, row(dims[dim]);
  corners[dim] = 1;
  for_each_index(corners, [&](Ints index) {
    for (; index[dim] < dims[dim]; ++index[dim]) row[index[dim]] = position_of(index, dims);
    visit(row);
  });
}

Arrays sort(const Step& step) {
  Arrays results;
  for (const auto& operand : step.operands) results.push_back(zeros(operand->type));
  Scalars scalars;
  const auto comes_before = [&](int64_t a, int64_t b) {
    scalars.clear();
    for (const auto& x : step.operands) scalars.insert(scalars.end(), {x->get(a), x->get(b)});
    step.callees[0].apply(scalars);
    return scalars[0].bits != 0;
  };
  for_each_row(step.result().dims, step.number(Attr::dimensions), [&](const Ints& row) {
    Ints sorted = row;
    std::stable_sort(sorted.begin(), sorted.end(), comes_before);
    for (int i = 0; i < step.count(); ++i) {
      for (size_t k = 0; k < row.size(); ++k)
        results[i].set(row[k], step.operand(i).get(sorted[k]));
    }
  });
  return results;
}

Arrays top_k(const Step& step, bool largest) {
  const Array& x = step.operand(0);
  Array values = zeros(step.result(0)), indices = zeros(step.result(1));
  int64_t position = 0;
  for_each_row(x.type.dims, x.type.rank() - 1, [&](const Ints& row) {
    std::vector<std::pair<Real, int64_t>> ranked;  // Ties go to the lower index.
    for (const int64_t at : row) {
      const Real key = total_order_key(x.get(at));
      ranked.emplace_back(largest ? -key : key, std::ssize(ranked));
    }
    std::sort(ranked.begin(), ranked.end());
    for (int64_t k = 0; k < values.type.dims.back(); ++k, ++position) {
      values.set(position, x.get(row[ranked[k].second]));
      indices.set(position, wrapped(indices.type.element, ranked[k].second));
    }
  });
  return {std::move(values), std::move(indices)};
}

}  // namespace hlod::reference
