// Matrix products. A large one goes to cuBLASLt. A small or thin one becomes a nest, which can join
// its neighbours.

#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/plan/calls.h"
#include "runtime/abi/matmul.h"

namespace hlod::cuda {
namespace {

using Matrix = proto::Matmul::Operand;

constexpr int64_t kLongestOwnSum = 1 << 14;

Ints ints(const google::protobuf::RepeatedField<int64_t>& list) {
  return {list.begin(), list.end()};
}

Address element(const CallBuilder& builder, const Matrix& matrix, int row, int column) {
  return builder.fixed(matrix.offset()) + builder.strided(ints(matrix.batch_strides())) +
         builder.along(row) * matrix.row_stride() + builder.along(column) * matrix.column_stride();
}

void multiply_in_nest(Lowering& out, const proto::Matmul& spec, Buffers buffers) {
  const auto type = static_cast<ElementType>(spec.type());
  const Ints dims = joined({ints(spec.batch()), {spec.m(), spec.n()}});
  const int m = spec.batch_size(), n = m + 1, k = m + 2;
  CallBuilder builder(dims, Ints{spec.k()});
  const auto factor = [&](BufferId buffer, const Address& at) {
    return builder.convert(builder.read(factor_type(spec), buffer, at), type);
  };
  const NodeId a = factor(buffers[0], element(builder, spec.a(), m, k));
  const NodeId b = factor(buffers[1], element(builder, spec.b(), k, n));
  builder.write_total(buffers[2], builder.strided(row_major_strides(dims)),
                      builder.sum(builder.apply(ScalarOp::multiply, a, b)));
  out.add(builder);
}

/// The same matrices as proto::cuda::Product wants them, if strides can say that.
std::optional<Matrix> in_library_form(const Matrix& matrix, IntSpan batch, int64_t rows,
                                      int64_t columns) {
  int64_t stride = 0, count = 1;
  for (int d = static_cast<int>(batch.size()); d-- > 0;) {
    if (batch[d] == 1) continue;
    if (count == 1) stride = matrix.batch_strides(d);
    if (stride < 0 || matrix.batch_strides(d) != stride * count) return std::nullopt;
    count *= batch[d];
  }
  const int64_t down = matrix.row_stride(), across = matrix.column_stride();
  if (std::max(down, across) > kLargestLibrarySize) return std::nullopt;
  if ((across == 1 || columns == 1) && (down >= columns || rows == 1)) {
    return matrix_of(matrix.offset(), stride, rows == 1 ? columns : down, 1);
  }
  if ((down == 1 || rows == 1) && across >= rows)
    return matrix_of(matrix.offset(), stride, 1, across);
  return std::nullopt;
}

/// Copies the matrices if need be, and gives the buffer that they are then in.
BufferId make_fit(Lowering& out, ElementType type, BufferId buffer, Matrix& matrix, IntSpan batch,
                  int64_t rows, int64_t columns) {
  if (const std::optional<Matrix> fitting = in_library_form(matrix, batch, rows, columns)) {
    matrix = *fitting;
    return buffer;
  }
  const bool by_columns = std::abs(matrix.row_stride()) < std::abs(matrix.column_stride());
  Ints dims(batch.begin(), batch.end());
  dims.insert(dims.end(), {by_columns ? columns : rows, by_columns ? rows : columns});
  const int outer = static_cast<int>(batch.size());
  const BufferId dense = add_buffer(out.plan, product(dims) * byte_size(type));
  CallBuilder builder(dims);
  const Address from = element(builder, matrix, outer + by_columns, outer + !by_columns);
  builder.write(dense, builder.strided(row_major_strides(dims)), builder.read(type, buffer, from));
  out.add(builder);
  matrix = *in_library_form(
      matrix_of(0, rows * columns, by_columns ? 1 : columns, by_columns ? rows : 1),
      Ints{product(batch)}, rows, columns);
  return dense;
}

/// The groups of a ragged product. The builders' first dimensions are those of its batch.
class RaggedGroups {
 public:
  RaggedGroups(Lowering& out, const proto::Matmul& spec, BufferId sizes)
      : batch_(ints(spec.batch())),
        sizes_(sizes),
        starts_(add_buffer(out.plan, product(batch_) * 8)) {
    const int64_t groups = batch_[0];
    CallBuilder b(Ints{product(batch_) / groups, groups}, Ints{groups});
    const NodeId size = b.read(ElementType::s64, sizes, b.along(0) * groups + b.along(2));
    const NodeId is_earlier = b.apply(ScalarOp::less, b.number(b.along(2)), b.number(b.along(1)));
    b.write_total(starts_, b.strided(Ints{groups, 1}),
                  b.sum(b.select(is_earlier, size, b.number(0))));
    out.add(b);
  }

  /// Returns `value` where the coordinate `along` lies in the group, and zero elsewhere. The other
  /// batch dimensions begin at `first_outer`.
  NodeId masked(CallBuilder& b, NodeId value, int group, int first_outer, int along) const {
    const Address at =
        b.along(group) +
        b.strided(row_major_strides(IntSpan(batch_).subspan(1)), first_outer) * batch_[0];
    const NodeId offset = b.apply(ScalarOp::subtract, b.number(b.along(along)),
                                  b.read(ElementType::s64, starts_, at));
    const NodeId is_inside =
        b.both(b.apply(ScalarOp::less_equal, b.number(0), offset),
               b.apply(ScalarOp::less, offset, b.read(ElementType::s64, sizes_, at)));
    return b.select(is_inside, value, b.bits(b.type(value), 0));
  }

 private:
  Ints batch_;
  BufferId sizes_, starts_;
};

}  // namespace

Matrix matrix_of(int64_t offset, int64_t batch_stride, int64_t row_stride, int64_t column_stride) {
  Matrix matrix;
  matrix.set_offset(offset);
  matrix.add_batch_strides(batch_stride);
  matrix.set_row_stride(row_stride);
  matrix.set_column_stride(column_stride);
  return matrix;
}

bool suits_cublas(const proto::Matmul& spec) {
  const Ints batch = ints(spec.batch());
  return batch.size() == 1 && in_library_form(spec.a(), batch, spec.m(), spec.k()) &&
         in_library_form(spec.b(), batch, spec.k(), spec.n());
}

void lower_matmul(Lowering& out, proto::Matmul spec, Buffers buffers) {
  const Ints batch = ints(spec.batch());
  const int64_t count = product(batch), m = spec.m(), n = spec.n(), k = spec.k();
  const double multiplies = static_cast<double>(count * m * n) * static_cast<double>(k);
  if ((k <= kLongestOwnSum && (multiplies < kFewestMultiplies || m == 1 || n == 1)) ||
      std::max({count, m, n, k}) > kLargestLibrarySize) {
    return multiply_in_nest(out, spec, buffers);
  }
  const ElementType type = factor_type(spec);
  const BufferId a = make_fit(out, type, buffers[0], *spec.mutable_a(), batch, m, k);
  const BufferId b = make_fit(out, type, buffers[1], *spec.mutable_b(), batch, k, n);
  spec.clear_batch();
  spec.add_batch(count);
  plan::Kernel kernel{.name = out.tf32 ? kTf32Product : "dot",
                      .parts = count,
                      .cycles = static_cast<int64_t>(std::min(multiplies / 16, 1e18))};
  *kernel.spec.mutable_matmul() = std::move(spec);
  out.steps.push_back(
      plan::CallMaker(out.plan).library(std::move(kernel), {{a}, {b}, {buffers[2], true}}, 1));
}

/// cuBLASLt needs every size at compile time, so this computes a whole product for each group, and
/// masks its terms or its rows.
void lower_ragged_matmul(Lowering& out, const proto::RaggedMatmul& spec, Buffers buffers) {
  proto::Matmul each = spec.product();
  const auto type = static_cast<ElementType>(each.type());
  const Ints batch = ints(each.batch());
  const int rank = each.batch_size();
  const RaggedGroups groups(out, each, buffers[2]);
  if (spec.cuts_terms()) {
    const auto masked_copy = [&](BufferId buffer, Matrix& matrix, const Ints& sides, int terms) {
      const Ints dims = joined({batch, sides}), strides = row_major_strides(dims);
      const BufferId copy = add_buffer(out.plan, product(dims) * byte_size(type));
      CallBuilder b(dims);
      const NodeId x = b.read(type, buffer, element(b, matrix, rank, rank + 1));
      b.write(copy, b.strided(strides), groups.masked(b, x, 0, 1, rank + terms));
      out.add(b);
      matrix = matrix_of(0, 0, sides[1], 1);
      matrix.mutable_batch_strides()->Assign(strides.begin(), strides.end() - 2);
      return copy;
    };
    const BufferId a = masked_copy(buffers[0], *each.mutable_a(), {each.m(), each.k()}, 1);
    const BufferId b = masked_copy(buffers[1], *each.mutable_b(), {each.k(), each.n()}, 0);
    return lower_matmul(out, std::move(each), {{a, b, buffers[3]}});
  }
  const Ints dims = joined({Ints(batch.begin() + 1, batch.end()), {each.m(), each.n()}});
  const BufferId products = add_buffer(out.plan, batch[0] * product(dims) * byte_size(type));
  lower_matmul(out, std::move(each), {{buffers[0], buffers[1], products}});
  CallBuilder b(dims, Ints{batch[0]});
  const Address at = b.strided(row_major_strides(dims));
  const NodeId x = b.read(type, products, at + b.along(rank + 1) * product(dims));
  b.write_total(buffers[3], at, b.sum(groups.masked(b, x, rank + 1, 0, rank - 1)));
  out.add(b);
}

}  // namespace hlod::cuda
