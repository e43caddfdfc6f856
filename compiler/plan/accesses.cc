#include "compiler/plan/accesses.h"

#include <algorithm>

#include "runtime/abi/matmul.h"

namespace hlod::plan {
namespace {

/// The least and the greatest that a number can be.
struct Interval {
  __int128 low = 0, high = 0;

  void add(Interval other, int64_t factor) {
    low += (factor < 0 ? other.high : other.low) * factor;
    high += (factor < 0 ? other.low : other.high) * factor;
  }
  void add_axis(int64_t extent, int64_t stride) { add({0, extent - 1}, stride); }
};

/// Knows the ops with which an index that is computed at run time is kept in range.
Interval interval_of(const Nest& nest, const Node& node, std::span<const Interval> earlier) {
  const __int128 values = __int128{1} << info(node.type).bits;
  const Interval any =
      is_signed(node.type) ? Interval{-values / 2, values / 2 - 1} : Interval{0, values - 1};
  if (node.op == ScalarOp::constant) {
    const __int128 value = node.value > any.high ? node.value - values : node.value;
    return {value, value};
  }
  if (node.used().empty() || !is_integer(nest.nodes[node.inputs[0]].type)) return any;
  const Interval a = earlier[node.used().front()], b = earlier[node.used().back()];
  switch (node.op) {
    case ScalarOp::minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case ScalarOp::maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case ScalarOp::remainder: return a.low >= 0 && b.low > 0 ? Interval{0, b.high - 1} : any;
    case ScalarOp::convert:
    case ScalarOp::bitcast: return a.low >= any.low && a.high <= any.high ? a : any;
    default: return any;
  }
}

/// Lists the accesses of a library kernel, whose buffers executable.proto describes.
class AccessList {
 public:
  void read(int argument, Interval elements, int64_t size) {
    all_.push_back({argument, elements.low * size, (elements.high + 1) * size});
  }
  void read(int argument, int64_t bytes) { all_.push_back({argument, 0, bytes}); }
  void write(int argument, int64_t bytes) { all_.push_back({argument, 0, bytes, true, bytes}); }
  void update(int argument, Interval elements, int64_t size) {
    read(argument, elements, size);
    all_.push_back({argument, elements.low * size, (elements.high + 1) * size, true});
  }
  void update(int argument, int64_t bytes) { update(argument, {0, bytes - 1}, 1); }

  std::vector<Access> finish() && {
    std::ranges::stable_sort(all_, {}, &Access::writes);
    return std::move(all_);
  }

 private:
  std::vector<Access> all_;
};

int64_t size_of(uint32_t type) { return byte_size(static_cast<ElementType>(type)); }

/// The size of each result of a scalar function.
Ints result_sizes(const proto::Function& function) {
  Ints sizes;
  for (const auto& store : function.body().stores()) {
    sizes.push_back(size_of(function.body().nodes(static_cast<int>(store.node())).type()));
  }
  return sizes;
}

int64_t matrices_of(const proto::Matmul& spec) {
  return product(Ints(spec.batch().begin(), spec.batch().end()));
}

/// The columns that a right factor has in memory, where panels may pad it.
int64_t stored_columns(int64_t columns, const proto::Factors& factors) {
  const int64_t width = std::max<int64_t>(factors.panel_columns(), 1);
  return (columns + width - 1) / width * width;
}

void list_factors(const proto::Matmul& spec, AccessList& list) {
  const auto read = [&](int argument, const proto::Matmul::Operand& x, int64_t rows,
                        int64_t columns) {
    Interval elements{x.offset(), x.offset()};
    for (int i = 0; i < spec.batch_size(); ++i)
      elements.add_axis(spec.batch(i), x.batch_strides(i));
    elements.add_axis(rows, x.row_stride());
    elements.add_axis(columns, x.column_stride());
    list.read(argument, elements, byte_size(factor_type(spec)));
  };
  read(0, spec.a(), spec.m(), spec.k());
  if (spec.factors().panel_columns() == 0) return read(1, spec.b(), spec.k(), spec.n());
  list.read(1, matrices_of(spec) * spec.k() * stored_columns(spec.n(), spec.factors()) *
                   size_of(spec.type()));
}

void list_matmul(const proto::Matmul& spec, AccessList& list) {
  list_factors(spec, list);
  list.write(2, matrices_of(spec) * spec.m() * spec.n() * size_of(spec.type()));
}

void list_ragged_matmul(const proto::RaggedMatmul& spec, AccessList& list) {
  const proto::Matmul& each = spec.product();
  const int64_t results = matrices_of(each) / (spec.cuts_terms() ? 1 : each.batch(0));
  list_factors(each, list);
  list.read(2, matrices_of(each) * byte_size(ElementType::s64));
  list.write(3, results * each.m() * each.n() * size_of(each.type()));
}

void list_convolution(const proto::Convolution& spec, AccessList& list) {
  int64_t input = spec.batch() * spec.features();
  int64_t kernel =
      spec.features() * stored_columns(spec.output_features() / spec.groups(), spec.factors());
  int64_t output = spec.batch() * spec.output_features();
  for (const auto& dim : spec.spatial()) {
    input *= dim.input();
    kernel *= dim.kernel();
    output *= dim.output();
  }
  list.read(0, input * size_of(spec.type()));
  list.read(1, kernel * size_of(spec.type()));
  list.write(2, output * size_of(spec.type()));
}

void list_attention(const proto::Attention& spec, bool is_backward, AccessList& list) {
  int argument = 0;
  Ints sizes;
  for (const proto::Attention::Operand& x : spec.operands()) {
    Interval elements{x.offset(), x.offset()};
    for (int d = 0; d < x.dims_size(); ++d) elements.add_axis(x.dims(d), x.strides(d));
    list.read(argument++, elements, size_of(x.type()));
    sizes.push_back(product(Ints(x.dims().begin(), x.dims().end())));
  }
  const int64_t rows = spec.pieces() * sizes[0] / spec.operands(0).dims(4);
  if (!is_backward) sizes = {rows * spec.operands(2).dims(3), rows, rows};
  for (int i = 0; i < 3; ++i) list.write(argument++, sizes[i] * byte_size(ElementType::f32));
}

void list_scatter(const proto::Scatter& spec, AccessList& list) {
  Interval target, update, index;
  for (const auto* axes : {&spec.positions(), &spec.window()}) {
    for (const proto::Scatter::Axis& axis : *axes) {
      target.add_axis(axis.extent(), axis.target_stride());
      update.add_axis(axis.extent(), axis.update_stride());
      index.add_axis(axis.extent(), axis.index_stride());
    }
  }
  const Ints sizes = result_sizes(spec.combine());
  const int arrays = static_cast<int>(sizes.size());
  for (const proto::Scatter::Component& component : spec.components()) {
    target.add_axis(component.largest() + 1, component.target_stride());
    list.read(arrays, {index.low + component.index_offset(), index.high + component.index_offset()},
              spec.narrow_indices() ? 4 : 8);
  }
  for (int i = 0; i < arrays; ++i) {
    list.update(i, target, sizes[i]);
    list.read(arrays + 1 + i, update, sizes[i]);
  }
}

void list_select_and_scatter(const proto::SelectAndScatter& spec, AccessList& list) {
  int64_t operand = result_sizes(spec.scatter()).front(), source = operand;
  for (const auto& dim : spec.dims()) {
    operand *= dim.operand();
    source *= dim.source();
  }
  list.read(0, operand);
  list.read(1, source);
  list.update(2, operand);
}

void list_sort(const proto::Sort& spec, AccessList& list) {
  for (int i = 0; i < spec.types_size(); ++i) {
    list.update(i, spec.outer() * spec.length() * spec.inner() * size_of(spec.types(i)));
  }
}

void list_top_k(const proto::TopK& spec, AccessList& list) {
  list.read(0, spec.rows() * spec.length() * size_of(spec.type()));
  list.write(1, spec.rows() * spec.k() * size_of(spec.type()));
  list.write(2, spec.rows() * spec.k() * byte_size(ElementType::s32));
}

void list_fft(const proto::Fft& spec, AccessList& list) {
  const int64_t lines = spec.outer() * spec.inner() * size_of(spec.type());
  const int64_t signal = lines * spec.length(), spectrum = signal + (spec.real() ? lines : 0);
  list.read(0, spec.inverse() ? spectrum : signal);
  list.write(1, spec.inverse() ? signal : spectrum);
}

/// The bytes of a batch of arrays with so many elements each.
int64_t batch_bytes(const proto::Matrices& spec, int64_t elements) {
  return spec.batch() * elements * size_of(spec.type());
}

int64_t integer_bytes(const proto::Matrices& spec, int64_t elements) {
  return spec.batch() * elements * byte_size(ElementType::s32);
}

void list_triangular_solve(const proto::Matrices& spec, AccessList& list) {
  const int64_t order = spec.right_side() ? spec.columns() : spec.rows();
  list.read(0, batch_bytes(spec, order * order));
  list.update(1, batch_bytes(spec, spec.rows() * spec.columns()));
}

void list_tridiagonal_solve(const proto::Matrices& spec, AccessList& list) {
  for (const int diagonal : {0, 1, 2}) list.update(diagonal, batch_bytes(spec, spec.rows()));
  list.update(3, batch_bytes(spec, spec.rows() * spec.columns()));
  list.write(4, integer_bytes(spec, 1));
}

void list_householder_product(const proto::Matrices& spec, AccessList& list) {
  list.read(0, batch_bytes(spec, spec.rows() * spec.columns()));
  list.read(1, batch_bytes(spec, spec.reflectors()));
  list.write(2, batch_bytes(spec, spec.rows() * spec.columns()));
}

/// A factorisation replaces each matrix, and writes `vector_bytes` beside them.
void list_factorisation(const proto::Matrices& spec, int64_t vector_bytes, AccessList& list) {
  list.update(0, batch_bytes(spec, spec.rows() * spec.columns()));
  list.write(1, vector_bytes);
}

void list_svd(const proto::Matrices& spec, AccessList& list) {
  const int64_t matrix_bytes = batch_bytes(spec, spec.rows() * spec.rows());
  const ElementType real = component_type(static_cast<ElementType>(spec.type()));
  list.read(0, matrix_bytes);
  list.write(1, spec.batch() * spec.rows() * byte_size(real));
  if (!spec.with_vectors()) return;
  list.write(2, matrix_bytes);
  list.write(3, matrix_bytes);
}

}  // namespace

std::vector<Access> accesses_of(const Nest& nest) {
  std::vector<Interval> intervals;
  for (const Node& node : nest.nodes) {
    intervals.push_back(is_integer(node.type) ? interval_of(nest, node, intervals) : Interval{});
  }
  const std::vector<AxisSet> varies = variation(nest);
  std::vector<Access> accesses;
  const auto add = [&](NodeId node, const Address& address, bool writes) {
    Interval elements{address.offset, address.offset};
    __int128 distinct = 1;
    for (int axis = 0; axis < nest.axes(); ++axis) {
      elements.add_axis(nest.extents[axis], address.strides[axis]);
      if (variation(address, varies) & axis_bit(axis)) distinct *= nest.extents[axis];
    }
    for (const auto [term, stride] : address.terms) elements.add(intervals[term], stride);
    const int64_t size = byte_size(nest.nodes[node].type);
    accesses.push_back({address.buffer, elements.low * size, (elements.high + 1) * size, writes,
                        writes ? distinct * size : 0, &address, size});
  };
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    if (nest.nodes[id].op == ScalarOp::load) add(id, nest.addresses[nest.nodes[id].value], false);
  }
  for (const Store& store : nest.stores) add(store.node, nest.addresses[store.address], true);
  for (const Store& store : nest.totals) add(store.node, nest.addresses[store.address], true);
  return accesses;
}

std::vector<Access> accesses_of(const proto::Kernel& spec) {
  using Spec = proto::Kernel;
  AccessList list;
  switch (spec.kind_case()) {
    case Spec::kCopy:
      list.read(0, static_cast<int64_t>(spec.copy().bytes()));
      list.write(1, static_cast<int64_t>(spec.copy().bytes()));
      break;
    case Spec::kMatmul: list_matmul(spec.matmul(), list); break;
    case Spec::kRaggedMatmul: list_ragged_matmul(spec.ragged_matmul(), list); break;
    case Spec::kConvolution: list_convolution(spec.convolution(), list); break;
    case Spec::kAttention: list_attention(spec.attention(), false, list); break;
    case Spec::kAttentionBackward: list_attention(spec.attention_backward(), true, list); break;
    case Spec::kScatter: list_scatter(spec.scatter(), list); break;
    case Spec::kSelectAndScatter: list_select_and_scatter(spec.select_and_scatter(), list); break;
    case Spec::kSort: list_sort(spec.sort(), list); break;
    case Spec::kTopK: list_top_k(spec.top_k(), list); break;
    case Spec::kFft: list_fft(spec.fft(), list); break;
    case Spec::kCholesky:
      list_factorisation(spec.cholesky(), integer_bytes(spec.cholesky(), 1), list);
      break;
    case Spec::kLu: {
      const proto::Matrices& lu = spec.lu();
      list_factorisation(lu, integer_bytes(lu, std::min(lu.rows(), lu.columns())), list);
      list.write(2, integer_bytes(lu, 1));
      break;
    }
    case Spec::kTridiagonalSolve: list_tridiagonal_solve(spec.tridiagonal_solve(), list); break;
    case Spec::kTriangularSolve: list_triangular_solve(spec.triangular_solve(), list); break;
    case Spec::kHouseholderProduct:
      list_householder_product(spec.householder_product(), list);
      break;
    case Spec::kQr: {
      const proto::Matrices& qr = spec.qr();
      list_factorisation(qr, batch_bytes(qr, std::min(qr.rows(), qr.columns())), list);
      break;
    }
    case Spec::kEigh: {
      const proto::Matrices& eigh = spec.eigh();
      const ElementType real = component_type(static_cast<ElementType>(eigh.type()));
      list_factorisation(eigh, eigh.batch() * eigh.rows() * byte_size(real), list);
      break;
    }
    case Spec::kSvd: list_svd(spec.svd(), list); break;
    case Spec::kExchange: {
      const proto::Exchange& exchange = spec.exchange();
      list.read(1, (std::ranges::max(exchange.chunks()) + 1) * exchange.chunk_bytes());
      list.write(2, exchange.result_chunks() * exchange.chunk_bytes());
      break;
    }
    case Spec::kNanCheck:
      list.read(0, spec.nan_check().count() * size_of(spec.nan_check().type()));
      break;
    default: break;
  }
  return std::move(list).finish();
}

}  // namespace hlod::plan
