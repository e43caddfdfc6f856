// Where a product's factors come from, and the forms in which the CPU's kernels take them.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "compiler/ir/dim_lists.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/op_class.h"
#include "compiler/products/arranger.h"
#include "runtime/kernels/odometer.h"

namespace hlod::products {
namespace {

/// A search from a factor towards its sources visits at most this many instructions.
constexpr int kMostVisited = 24, kMostMoved = 1000;
constexpr int kWordBytes = 4;

/// The bytes that it takes to read one element of `x`, if its elementwise ops are fused.
double bytes_per_element(const hlo::Computation& code, Id x, int& visited) {
  const Instruction& in = code[x];
  const double own = byte_size(in.shape->element);
  const bool is_fused =
      plan::is_static_view(in.op) ||
      (plan::class_of(code, x) == plan::OpClass::pointwise && !has(in.op, hlo::view));
  if (!is_fused || ++visited > kMostVisited) return own;
  double total = 0;
  for (const Id operand : in.operands) {
    const double share = static_cast<double>(code[operand].shape->elements()) /
                         static_cast<double>(in.shape->elements());
    total += std::min(share, 1.0) * bytes_per_element(code, operand, visited);
  }
  return std::min(total, own);
}

bool is_elementwise(const Builder& b, Id x) {
  return !has(b[x].op, hlo::view) && !b[x].operands.empty() &&
         plan::class_of(b.computation(), x) == plan::OpClass::pointwise;
}

/// Moves the views at the top of `x` below its elementwise ops.
Id with_views_below(Builder& b, Id x, int& visited) {
  Instruction in = b[x];
  const bool is_view = plan::is_static_view(in.op) && in.op != Op::broadcast;
  if (!(is_view || is_elementwise(b, x)) || ++visited > kMostMoved) return x;
  if (is_view) {
    const Id source = with_views_below(b, in.operands[0], visited);
    if (!is_elementwise(b, source)) return x;
    const Instruction view = std::exchange(in, b[source]);
    in.shape = b.array(in.shape->element, view.shape->dims);
    for (Id& operand : in.operands) {
      const hlo::Shape* shape = b.array(b.shape(operand).element, view.shape->dims);
      operand = b.add({view.op, shape, {operand}, view.attributes});
    }
  }
  for (Id& operand : in.operands) operand = with_views_below(b, operand, visited);
  return b.add(std::move(in));
}

/// The panels of a view of a literal. The last one is padded with zeros.
std::string packed(std::string_view literal, const plan::StridedView& view, IntSpan dims,
                   const hlo::Shape& panels) {
  const int64_t size = byte_size(panels.element), width = panels.dims.back(), n = dims.back();
  const IntSpan rows = dims.first(dims.size() - 1);
  std::string bytes(panels.bytes(), '\0');
  Ints row(rows.size());
  int64_t number = 0;
  do {
    const int64_t k = rows.back(), matrix = number++ / k;
    const int64_t from =
        std::inner_product(row.begin(), row.end(), view.strides.begin(), view.offset);
    int64_t to = (matrix * ((n + width - 1) / width) * k + row.back()) * width;
    for (int64_t first = 0; first < n; first += width, to += k * width) {
      for (int64_t j = 0; j < std::min(width, n - first); ++j) {
        std::memcpy(&bytes[(to + j) * size],
                    &literal[(from + (first + j) * view.strides.back()) * size], size);
      }
    }
  } while (advance(row.data(), rows));
  return bytes;
}

}  // namespace

Term Arranger::computed_apart(const Term& x) const {
  int visited = 0;
  return {b, with_views_below(b, x.id(), visited)};
}

bool Arranger::is_read_along_rows(const Term& x) const {
  hlo::Ids found = {computed_apart(x).id()};
  for (size_t i = 0; i < found.size() && i < kMostVisited; ++i) {
    const Id id = found[i];
    if (is_elementwise(b, id)) {
      found.insert(found.end(), b[id].operands.begin(), b[id].operands.end());
    } else if (const plan::StridedView view = plan::as_strided(b.computation(), id);
               b.shape(view.source).elements() >= b.shape(id).elements()) {
      return view.strides.back() == 1;
    }
  }
  return false;
}

std::optional<Term> Arranger::narrowed(const Term& x, ElementType type) const {
  std::vector<Instruction> views;
  Id source = x.id();
  for (; plan::is_static_view(b[source].op) && views.size() < kMostVisited;
       source = b[source].operands[0]) {
    views.push_back(b[source]);
  }
  if (b[source].op != Op::convert || b.shape(b[source].operands[0]).element != type) {
    return std::nullopt;
  }
  source = b[source].operands[0];
  for (; !views.empty(); views.pop_back()) {
    const Instruction& view = views.back();
    source = b.add({view.op, b.array(type, view.shape->dims), {source}, view.attributes});
  }
  return Term(b, source);
}

bool Arranger::is_widened(const Term& x) const {
  constexpr double kLargestShare = 0.6;  // This leaves room for scales.
  Id source = x.id();
  for (int i = 0; i < kMostVisited && plan::is_static_view(b[source].op); ++i) {
    source = b[source].operands[0];
  }
  int visited = 0;
  return bytes_per_element(b.computation(), source, visited) <= kLargestShare * byte_size(x.type());
}

/// The panels are as wide as the widest tile, or narrower where that makes the last one fuller.
int64_t Arranger::panel_columns(int64_t columns, ElementType type) const {
  const int64_t vector_bytes = machine.isa == Isa::avx512 ? 64 : machine.isa == Isa::avx2 ? 32 : 16;
  const int64_t tile_vectors = machine.isa == Isa::avx512 ? 4 : 2;
  const int64_t lanes = vector_bytes / byte_size(type);
  const auto divide_up = [](int64_t x, int64_t y) { return (x + y - 1) / y; };
  const int64_t vectors = divide_up(columns, lanes);
  const int64_t width = lanes * divide_up(vectors, divide_up(vectors, tile_vectors));
  return divide_up(columns, width) * width * 2 > columns * 3 ? 0 : width;
}

Term Arranger::in_panels(const Term& x, int64_t width) const {
  const int rows = x.rank() - 2, last = rows + 1;
  const int64_t k = x.dims()[rows], n = x.dims()[last], whole = n / width * width;
  const Ints batch(x.dims().begin(), x.dims().end() - 2);
  if (const plan::StridedView view = plan::as_strided(b.computation(), x.id());
      lifetime == Lifetime::own_constant && b[view.source].op == Op::constant) {
    const hlo::Shape* shape =
        b.array(x.type(), joined({batch, {(n + width - 1) / width, k, width}}));
    return {b,
            b.constant(shape, packed(b.module().literal(b[view.source]), view, x.dims(), *shape))};
  }
  const auto cut = [&](const Term& columns) -> Term {
    const int64_t panels = columns.dims()[last] / width;
    if (panels == 1) return columns.reshape(joined({batch, {1, k, width}}));
    const Term split = columns.reshape(joined({batch, {k, panels, width}}));
    return {b, b.transpose(split.id(), joined({counting(rows), {rows + 1, rows, rows + 2}}))};
  };
  if (whole == n) return cut(x);
  const Term rest =
      cut(x.slice(last, whole, n).pad(last, 0, whole + width - n, b.splat(x.type(), {}, 0)));
  return whole == 0 ? rest : Term::concatenate({cut(x.slice(last, 0, whole)), rest}, rows);
}

Term Arranger::in_words(const Term& x) const {
  const int count = kWordBytes / byte_size(x.type()), rows = x.rank() - 2;
  Ints dims = x.dims();
  dims[rows] /= count;
  dims.insert(dims.begin() + rows + 1, count);
  const auto term = [&](int number) {
    return x.reshape(dims).at(rows + 1, number).code().to(ElementType::u32);
  };
  Term words = term(0);
  for (int number = 1; number < count; ++number) {
    words = words | (term(number) << (number * info(x.type()).bits));
  }
  return words;
}

bool Arranger::lies_in_words(const Term& x, int64_t dim) const {
  return plan::as_strided(b.computation(), x.id())
      .lies_in_words(dim, kWordBytes / byte_size(x.type()));
}

}  // namespace hlod::products
