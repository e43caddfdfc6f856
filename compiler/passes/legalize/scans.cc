// Frameworks write a scan, such as a cumulative sum, as a reduce-window whose window is as long as
// the axis. Taken literally, that costs n^2. This rule makes it a running total, with a row in each
// lane. A long row is cut into blocks, whose totals are scanned in turn and then combined with
// them.

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/running_window.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

using hlo::Scan;
using Terms = std::vector<Term>;

constexpr int64_t kLongestDirect = 32;
/// A longer total would lose accuracy, and leave a GPU too few threads.
constexpr int64_t kLongestRunning = 256;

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

/// The largest divisor of `number` in [least, most], or else `otherwise`.
int64_t divisor_between(int64_t number, int64_t least, int64_t most, int64_t otherwise) {
  for (int64_t divisor = most; divisor >= least; --divisor) {
    if (number % divisor == 0) return divisor;
  }
  return otherwise;
}

Terms each_of(Terms arrays, const auto& change) {
  for (Term& array : arrays) array = change(array);
  return arrays;
}

/// Scans arrays with the reducer and the initial values of one reduce-window.
class ScanBuilder {
 public:
  ScanBuilder(Builder& b, const Instruction& window, bool backward)
      : b_(b), window_(window), backward_(backward) {}

  Terms scan(const Terms& arrays, int64_t dim) {
    const int64_t size = arrays[0].dims()[dim];
    if (size <= kLongestRunning) return across_lanes(arrays, dim);
    constexpr int64_t kBlock = kLongestRunning / 2;
    const int64_t length = divisor_between(size, kBlock / 2, kBlock, kBlock);
    const int64_t blocks = size / length, rest = size % length;
    const auto part = [&](int64_t start, int64_t count) {
      if (backward_) start = size - start - count;
      return each_of(arrays, [&](const Term& x) { return x.slice(dim, start, start + count); });
    };
    const auto last = [&](const Terms& scanned, int64_t along) {
      const int64_t index = backward_ ? 0 : scanned[0].dims()[along] - 1;
      return each_of(scanned, [&](const Term& x) { return x.at(along, index); });
    };

    const Terms whole = part(0, size - rest);
    Ints blocked = whole[0].dims();
    blocked[dim] = length;
    blocked.insert(blocked.begin() + dim, blocks);
    const Terms inner =
        across_lanes(each_of(whole, [&](const Term& x) { return x.reshape(blocked); }), dim + 1);
    const Terms totals = scan(last(inner, dim + 1), dim);
    Terms results = each_of(after(shifted(totals, dim), inner, dim + 1),
                            [&](const Term& x) { return x.reshape(whole[0].dims()); });
    if (rest == 0) return results;

    const Terms ends = after(last(totals, dim), across_lanes(part(size - rest, rest), dim), dim);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = Term::concatenate(
          backward_ ? Terms{ends[i], results[i]} : Terms{results[i], ends[i]}, dim);
    }
    return results;
  }

 private:
  /// The totals of neighbouring lanes are stored side by side. So unless enough elements follow
  /// `dim`, a piece of the longest dimension before it is moved to the end, and back afterwards.
  Terms across_lanes(const Terms& arrays, int64_t dim) {
    constexpr int64_t kFewestLanes = 8, kMostLanes = 32;
    const Ints& dims = arrays[0].dims();
    const int64_t lanes = product(IntSpan(dims).subspan(dim + 1));
    const int64_t rows = std::max_element(dims.begin(), dims.begin() + dim) - dims.begin();
    if (dim == 0 || lanes >= kFewestLanes || dims[rows] <= lanes) return running(arrays, dim);

    // Short pieces let a pipeline keep the moved elements in cache.
    const int64_t piece = divisor_between(dims[rows], kFewestLanes, kMostLanes, dims[rows]);
    Ints split = dims;
    split[rows] /= piece;
    split.insert(split.begin() + rows + 1, piece);
    const Ints moved = {dim + 1, rows + 1};
    const Ints order = joined({other_dims(arrays[0].rank() + 1, moved), moved});
    const Terms turned = each_of(arrays, [&](const Term& x) {
      return Term(b_, b_.transpose(x.reshape(split).id(), order));
    });
    return each_of(running(turned, std::ssize(order) - 2), [&](const Term& x) {
      return Term(b_, b_.transpose(x.id(), inverse(order))).reshape(dims);
    });
  }

  Terms running(Terms arrays, int64_t dim) {
    Instruction in = window_;
    std::vector<const Shape*> shapes;
    for (const Term& array : arrays) {
      in.operands[shapes.size()] = array.id();
      shapes.push_back(&b_.shape(array.id()));
    }
    in.shape = shapes.size() == 1 ? shapes[0] : b_.module().shapes.tuple(shapes);
    in.attributes = window_of({dim, backward_}, arrays[0].dims());
    Ints mark(arrays[0].rank());
    mark[dim] = 1;
    in.attributes.set(Attr::index, std::move(mark));
    const Id all = b_.add(std::move(in));
    for (int64_t i = 0; i < std::ssize(arrays); ++i) {
      arrays[i] = {b_, arrays.size() == 1 ? all : b_.element(all, i)};
    }
    return arrays;
  }

  /// Gives each block the total of the blocks before it.
  Terms shifted(Terms totals, int64_t dim) const {
    const int64_t shift = backward_ ? -1 : 1;
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i] = totals[i].pad(dim, shift, -shift, window_.operands[totals.size() + i]);
    }
    return totals;
  }

  /// Combines each row along `dim` with the total that precedes it.
  Terms after(const Terms& totals, Terms rows, int64_t dim) {
    const size_t count = rows.size();
    Ids arguments(2 * count);
    for (size_t i = 0; i < count; ++i) {
      arguments[backward_ ? count + i : i] = totals[i].repeat(dim, rows[i].dims()[dim]).id();
      arguments[backward_ ? i : count + i] = rows[i].id();
    }
    const Ids results = apply_to_arrays(b_, window_.calls[0], arguments);
    for (size_t i = 0; i < count; ++i) rows[i] = {b_, results[i]};
    return rows;
  }

  Builder& b_;
  const Instruction& window_;
  bool backward_;
};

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
  const std::optional<Scan> scan = as_long_scan(in, b.shape(in.operands[0]).dims);
  if (!scan) return std::nullopt;
  Terms arrays;
  for (size_t i = 0; i < in.operands.size() / 2; ++i) arrays.emplace_back(b, in.operands[i]);
  const Terms results = ScanBuilder(b, in, scan->backward).scan(arrays, scan->dim);
  return for_each_result(b, *in.shape, [&](size_t i, const Shape&) { return results[i].id(); });
}

}  // namespace hlod::passes
