// cuBLASLt's matrices are column-major. So it sees c as its transpose, which is b' times a'.

#include "runtime/cuda/product.h"

#include "proto/cuda.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/cuda/device.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

using api::blas;

/// The size that NVIDIA advises for Hopper. All products share one workspace, since they share a
/// stream.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

void check_blas(api::Status status, const char* doing) {
  if (status != api::kSuccess)
    fail(Fault::environment, "cuBLASLt could not {} (status {})", doing, status);
}

struct Library {
  Library() { check_blas(blas().cublasLtCreate(&handle), "start"); }

  static const Library& instance() {
    static const auto* const library = new Library;
    return *library;
  }

  Memory workspace = cuda::allocate(kWorkspaceBytes);
  api::Handle handle = nullptr;
};

template <class... Arguments>
OwnedHandle make(api::Status (*create)(api::Handle*, Arguments...),
                 OwnedHandle::deleter_type destroy, std::type_identity_t<Arguments>... arguments) {
  api::Handle handle = nullptr;
  check_blas(create(&handle, arguments...), "describe a product");
  return {handle, destroy};
}

void set(auto setter, const OwnedHandle& object, int attribute, auto value) {
  check_blas(setter(object.get(), attribute, &value, sizeof value), "describe a product");
}

bool is_row_major(const proto::Matmul::Operand& matrix) { return matrix.column_stride() == 1; }

OwnedHandle layout_of(const proto::Matmul& spec, const proto::Matmul::Operand& matrix, int64_t rows,
                      int64_t columns) {
  if (spec.batch_size() != 1 || matrix.batch_strides_size() != 1) {
    refuse("the executable is damaged: a product has not one batch dimension");
  }
  if (is_row_major(matrix)) std::swap(rows, columns);
  const bool is_double = spec.type() == static_cast<uint32_t>(ElementType::f64);
  OwnedHandle layout = make(blas().cublasLtMatrixLayoutCreate, blas().cublasLtMatrixLayoutDestroy,
                            is_double ? api::kF64 : api::kF32, rows, columns,
                            is_row_major(matrix) ? matrix.row_stride() : matrix.column_stride());
  const auto setter = blas().cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, api::kBatchCount, static_cast<int32_t>(spec.batch(0)));
  set(setter, layout, api::kBatchStride, int64_t{matrix.batch_strides(0)});
  return layout;
}

proto::Matmul::Operand result_of(const proto::Matmul& spec) {
  proto::Matmul::Operand c;
  c.add_batch_strides(spec.m() * spec.n());
  c.set_row_stride(spec.n());
  c.set_column_stride(1);
  return c;
}

}  // namespace

Product::Product(const proto::cuda::Product& spec)
    : is_double_(spec.matmul().type() == static_cast<uint32_t>(ElementType::f64)),
      a_offset_(spec.matmul().a().offset() * (is_double_ ? 8 : 4)),
      b_offset_(spec.matmul().b().offset() * (is_double_ ? 8 : 4)),
      product_(make(blas().cublasLtMatmulDescCreate, blas().cublasLtMatmulDescDestroy,
                    is_double_    ? api::kComputeF64
                    : spec.tf32() ? api::kComputeTf32
                                  : api::kComputeF32,
                    is_double_ ? api::kF64 : api::kF32)),
      a_(layout_of(spec.matmul(), spec.matmul().a(), spec.matmul().m(), spec.matmul().k())),
      b_(layout_of(spec.matmul(), spec.matmul().b(), spec.matmul().k(), spec.matmul().n())),
      c_(layout_of(spec.matmul(), result_of(spec.matmul()), spec.matmul().m(), spec.matmul().n())) {
  const proto::Matmul& matmul = spec.matmul();
  const auto setter = blas().cublasLtMatmulDescSetAttribute;
  set(setter, product_, api::kTransposeA, int32_t{!is_row_major(matmul.b())});
  set(setter, product_, api::kTransposeB, int32_t{!is_row_major(matmul.a())});
  const auto steps = [](const proto::Matmul::Operand& matrix) {
    return matrix.offset() | matrix.batch_strides(0) |
           (is_row_major(matrix) ? matrix.row_stride() : matrix.column_stride());
  };
  choose_algorithm({steps(matmul.b()), steps(matmul.a()), steps(result_of(matmul))});
}

/// For each matrix, the lowest set bit of its entry in `steps` is the alignment of all its columns,
/// in elements.
void Product::choose_algorithm(const std::array<int64_t, 3>& steps) {
  const OwnedHandle preference =
      make(blas().cublasLtMatmulPreferenceCreate, blas().cublasLtMatmulPreferenceDestroy);
  const auto setter = blas().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, api::kMostWorkspace, kWorkspaceBytes);
  for (int matrix = 0; matrix < 4; ++matrix) {
    const int64_t bytes = steps[std::min(matrix, 2)] * (is_double_ ? 8 : 4) | 16;
    set(setter, preference, api::kAlignmentOfA + matrix, static_cast<uint32_t>(bytes & -bytes));
  }
  int found = 0;
  check_blas(blas().cublasLtMatmulAlgoGetHeuristic(Library::instance().handle, product_.get(),
                                                   b_.get(), a_.get(), c_.get(), c_.get(),
                                                   preference.get(), 1, &chosen_, &found),
             "find an algorithm for a product");
  if (found == 0) fail(Fault::environment, "cuBLASLt has no algorithm for a product");
}

void Product::queue(std::byte* a, std::byte* b, std::byte* c, api::Handle stream) const {
  static constexpr float kSingleOne = 1;
  static constexpr double kOne = 1, kZero = 0;
  const Library& library = Library::instance();
  const void* one = is_double_ ? static_cast<const void*>(&kOne) : &kSingleOne;
  check_blas(
      blas().cublasLtMatmul(library.handle, product_.get(), one, b + b_offset_, b_.get(),
                            a + a_offset_, a_.get(), &kZero, c, c_.get(), c, c_.get(),
                            chosen_.algorithm, library.workspace.get(), kWorkspaceBytes, stream),
      "multiply matrices");
}

}  // namespace hlod::cuda
