// Frameworks write a scan, such as a cumulative sum, as a reduce-window whose window is as long as
// the axis. Taken literally, that costs n^2. This rule scans short blocks, scans the totals of the
// blocks recursively, and combines the two, which takes linear time.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

constexpr int64_t kBlock = 8;
constexpr int64_t kLongestDirect = 32;

struct Scan {
  int64_t dim;
  bool backward;
};

hlo::Attributes window_of(Scan scan, const Ints& dims) {
  const auto along = [&](int64_t value, int64_t elsewhere) {
    Ints values(dims.size(), elsewhere);
    values[scan.dim] = value;
    return values;
  };
  const int64_t reach = dims[scan.dim] - 1;
  return {{Attr::window_size, along(reach + 1, 1)},
          {Attr::padding_low, along(scan.backward ? 0 : reach, 0)},
          {Attr::padding_high, along(scan.backward ? reach : 0, 0)},
          {Attr::window_stride, along(1, 1)},
          {Attr::window_dilation, along(1, 1)},
          {Attr::base_dilation, along(1, 1)},
          {Attr::window_reversal, along(0, 0)}};
}

std::optional<Scan> as_long_scan(const Instruction& in, const Ints& dims) {
  for (int64_t dim = 0; dim < std::ssize(dims); ++dim) {
    for (const Scan scan : {Scan{dim, false}, Scan{dim, true}}) {
      if (dims[dim] > kLongestDirect && in.attributes == window_of(scan, dims)) return scan;
    }
  }
  return std::nullopt;
}

/// Repeats the reduce-window `in` as a scan of other arrays.
std::vector<Term> scanned(Builder& b, Instruction in, const std::vector<Term>& arrays, Scan scan) {
  std::vector<const Shape*> shapes;
  for (const Term& array : arrays) {
    in.operands[shapes.size()] = array.id();
    shapes.push_back(&b.shape(array.id()));
  }
  in.attributes = window_of(scan, arrays[0].dims());
  in.shape = shapes.size() == 1 ? shapes[0] : b.module().shapes.tuple(shapes);
  const Id all = b.add(std::move(in));
  std::vector<Term> results;
  for (int64_t i = 0; i < std::ssize(shapes); ++i) {
    results.emplace_back(b, shapes.size() == 1 ? all : b.element(all, i));
  }
  return results;
}

}  // namespace

Id running_sums(Builder& b, Id x, int64_t dim) {
  const Shape& shape = b.shape(x);
  return b.add({Op::reduce_window,
                &shape,
                {x, b.splat(shape.element, {}, 0)},
                window_of({dim, false}, shape.dims),
                {b.combiner(Op::add, shape.element)}});
}

std::optional<Id> expand_scan(Builder& b, const Instruction& in) {
  const Ints& dims = b.shape(in.operands[0]).dims;
  const std::optional<Scan> scan = as_long_scan(in, dims);
  if (!scan) return std::nullopt;
  const auto [dim, backward] = *scan;
  const size_t count = in.operands.size() / 2;
  const int64_t blocks = (dims[dim] + kBlock - 1) / kBlock;
  Ints padded = dims, blocked = dims;
  padded[dim] = blocks * kBlock;
  blocked[dim] = kBlock;
  blocked.insert(blocked.begin() + dim, blocks);

  std::vector<Term> inner, totals;
  for (size_t i = 0; i < count; ++i) {
    const Term x(b, in.operands[i]);
    inner.push_back(
        x.pad(dim, 0, padded[dim] - dims[dim], in.operands[count + i]).reshape(blocked));
  }
  inner = scanned(b, in, inner, {dim + 1, backward});
  for (const Term& x : inner) totals.push_back(x.at(dim + 1, backward ? 0 : kBlock - 1));
  totals = scanned(b, in, totals, *scan);

  // Each block is combined with the total of the blocks before it.
  Ids arguments(2 * count);
  const int64_t shift = backward ? -1 : 1;
  for (size_t i = 0; i < count; ++i) {
    const Term carried = totals[i].pad(dim, shift, -shift, in.operands[count + i]);
    arguments[backward ? count + i : i] = carried.repeat(dim + 1, kBlock).id();
    arguments[backward ? i : count + i] = inner[i].id();
  }
  Ids results = apply_to_arrays(b, in.calls[0], arguments);
  for (Id& x : results) x = Term(b, x).reshape(padded).slice(dim, 0, dims[dim]).id();
  return count == 1 ? results[0] : b.tuple(std::move(results));
}

}  // namespace hlod::passes
