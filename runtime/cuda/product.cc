// Matrix products, by way of cuBLASLt. Its matrices are column-major. So it sees c as its
// transpose, which is b' times a'.

#include <optional>

#include "proto/cuda.pb.h"
#include "runtime/abi/matmul.h"
#include "runtime/cuda/library_call.h"
#include "runtime/cuda/memory.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

using api::blas;
using api::OwnedHandle;
using Matrix = proto::Matmul::Operand;

/// The size that NVIDIA advises for Hopper. All of a GPU's products share one workspace, since they
/// share a stream.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;
/// Many kernels give each product of a batch a layer of their grid, which has at most 65,535. This
/// is a multiple of 16, so that all the pieces of a longer batch are aligned alike.
constexpr int64_t kLongestBatch = 65'520;

void check_blas(api::Status status, const char* doing) {
  if (status == api::kSuccess) return;
  fail(Fault::environment, "{}cuBLASLt could not {} (status {})",
       status == api::kBlasOutOfMemory ? "out of memory: " : "", doing, status);
}

struct BlasLibrary {
  BlasLibrary() {
    check_blas(with_room([&] { return blas().cublasLtCreate(&handle); }, api::kBlasOutOfMemory),
               "start");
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

int blas_type(ElementType type) {
  switch (type) {
    case ElementType::f64: return api::kF64;
    case ElementType::f16: return api::kF16;
    case ElementType::bf16: return api::kBf16;
    default: return api::kF32;
  }
}

bool is_row_major(const Matrix& matrix) { return matrix.column_stride() == 1; }

/// One of the three arrays of a product.
struct Matrices {
  Matrices(const Matrix& matrix, ElementType type, int64_t batch, int64_t rows, int64_t columns)
      : offset(matrix.offset() * byte_size(type)),
        batch_stride(matrix.batch_strides(0) * byte_size(type)) {
    if (is_row_major(matrix)) std::swap(rows, columns);
    const int64_t stride = is_row_major(matrix) ? matrix.row_stride() : matrix.column_stride();
    layout = make(blas().cublasLtMatrixLayoutCreate, blas().cublasLtMatrixLayoutDestroy,
                  blas_type(type), rows, columns, stride);
    const auto setter = blas().cublasLtMatrixLayoutSetAttribute;
    set(setter, layout, api::kBatchCount, static_cast<int32_t>(batch));
    set(setter, layout, api::kBatchStride, int64_t{matrix.batch_strides(0)});
    const int64_t steps = offset | batch_stride | stride * byte_size(type) | 16;
    alignment = static_cast<uint32_t>(steps & -steps);
  }

  std::byte* at(std::byte* buffer, int64_t matrix) const {
    return buffer + offset + matrix * batch_stride;
  }

  int64_t offset, batch_stride;  ///< In bytes.
  uint32_t alignment;            ///< That of all the columns.
  OwnedHandle layout{nullptr, nullptr};
};

/// A batch of products, with the algorithm that cuBLASLt proposes for it.
class Batch {
 public:
  Batch(const proto::cuda::Product& spec, int64_t count)
      : Batch(spec.matmul(), spec.tf32(), count, factor_type(spec.matmul())) {}

  void queue(std::span<std::byte* const> operands, int64_t first, api::Handle stream) const {
    static constexpr float kSingleOne = 1;
    static constexpr double kOne = 1, kZero = 0;
    if (has_bias_)
      set(blas().cublasLtMatmulDescSetAttribute, product_, api::kBiasPointer, operands[3]);
    const void* one = is_double_ ? static_cast<const void*>(&kOne) : &kSingleOne;
    std::byte* const c = c_.at(operands[2], first);
    check_blas(
        blas().cublasLtMatmul(library_.handle, product_.get(), one, b_.at(operands[1], first),
                              b_.layout.get(), a_.at(operands[0], first), a_.layout.get(), &kZero,
                              c, c_.layout.get(), c, c_.layout.get(), chosen_.algorithm,
                              library_.workspace.get(), kWorkspaceBytes, stream),
        "multiply matrices");
  }

 private:
  Batch(const proto::Matmul& spec, bool tf32, int64_t count, ElementType factors)
      : is_double_(factors == ElementType::f64),
        has_bias_(spec.epilogue().adds_bias()),
        product_(make(blas().cublasLtMatmulDescCreate, blas().cublasLtMatmulDescDestroy,
                      is_double_                            ? api::kComputeF64
                      : tf32 && factors == ElementType::f32 ? api::kComputeTf32
                                                            : api::kComputeF32,
                      is_double_ ? api::kF64 : api::kF32)),
        a_(spec.a(), factors, count, spec.m(), spec.k()),
        b_(spec.b(), factors, count, spec.k(), spec.n()),
        c_(result_of(spec), result_type(spec), count, spec.m(), spec.n()) {
    const auto setter = blas().cublasLtMatmulDescSetAttribute;
    set(setter, product_, api::kTransposeA, int32_t{!is_row_major(spec.b())});
    set(setter, product_, api::kTransposeB, int32_t{!is_row_major(spec.a())});
    if (has_bias_) {
      set(setter, product_, api::kEpilogue, api::kAddBias);
      // The algorithm is chosen for the alignment of this pointer, and a buffer has no more.
      set(setter, product_, api::kBiasPointer, library_.workspace.get() + 16);
    }
    choose_algorithm();
  }

  static Matrix result_of(const proto::Matmul& spec) {
    Matrix c;
    c.add_batch_strides(spec.m() * spec.n());
    c.set_row_stride(spec.n());
    c.set_column_stride(1);
    return c;
  }

  void choose_algorithm() {
    const OwnedHandle preference =
        make(blas().cublasLtMatmulPreferenceCreate, blas().cublasLtMatmulPreferenceDestroy);
    const auto setter = blas().cublasLtMatmulPreferenceSetAttribute;
    set(setter, preference, api::kMostWorkspace, kWorkspaceBytes);
    // An algorithm that splits the sum could otherwise keep its parts in 16 bits.
    set(setter, preference, api::kReductions, api::kReduceInComputeType);
    int attribute = api::kAlignmentOfA;
    for (const Matrices* each : {&b_, &a_, &c_, &c_}) {
      set(setter, preference, attribute++, each->alignment);
    }
    int found = 0;
    check_blas(blas().cublasLtMatmulAlgoGetHeuristic(
                   library_.handle, product_.get(), b_.layout.get(), a_.layout.get(),
                   c_.layout.get(), c_.layout.get(), preference.get(), 1, &chosen_, &found),
               "find an algorithm for a product");
    if (found == 0) fail(Fault::environment, "cuBLASLt has no algorithm for a product");
  }

  const BlasLibrary& library_ = per_gpu<BlasLibrary>();
  bool is_double_, has_bias_;
  OwnedHandle product_;
  Matrices a_, b_, c_;
  api::Heuristic chosen_{};
};

class Product final : public LibraryCall {
 public:
  explicit Product(const proto::cuda::Product& spec) : count_(spec.matmul().batch(0)) {
    if (count_ >= kLongestBatch) longest_.emplace(spec, kLongestBatch);
    if (count_ % kLongestBatch != 0) rest_.emplace(spec, count_ % kLongestBatch);
  }

  void queue(std::span<std::byte* const> operands, api::Handle stream) const override {
    for (int64_t first = 0; first < count_; first += kLongestBatch) {
      (count_ - first >= kLongestBatch ? longest_ : rest_)->queue(operands, first, stream);
    }
  }

 private:
  int64_t count_;
  std::optional<Batch> longest_, rest_;
};

}  // namespace

std::unique_ptr<LibraryCall> plan_product(const proto::cuda::Product& spec) {
  const proto::Matmul& matmul = spec.matmul();
  if (matmul.batch_size() != 1 || matmul.a().batch_strides_size() != 1 ||
      matmul.b().batch_strides_size() != 1) {
    refuse("the executable is damaged: a product has not one batch dimension");
  }
  return std::make_unique<Product>(spec);
}

}  // namespace hlod::cuda
