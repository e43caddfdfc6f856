// Holds runtime/cuda/api.h against NVIDIA's own headers. The checks are made while
// compiling, which tests/e2e/compiler/test_cuda_libraries.py does.

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <cufftXt.h>
#include <nccl.h>

#include <type_traits>

#include "runtime/cuda/api.h"

namespace hlod::cuda::api {
namespace {

template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>) {
    return false;
  } else if constexpr (!std::is_pointer_v<Ours>) {
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs>;
  } else if constexpr (std::is_void_v<std::remove_pointer_t<Ours>>) {
    return true;
  } else {
    return passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  }
}

template <class Result, class... Ours, class... Theirs>
constexpr bool called_alike(Status (*)(Ours...), Result (*)(Theirs...)) {
  return passed_alike<Status, Result>() && (passed_alike<Ours, Theirs>() && ...);
}

#define HLOD_CHECK(name, ...) \
  static_assert(called_alike(static_cast<Status (*)(__VA_ARGS__)>(nullptr), decltype(&::name){}));
HLOD_DRIVER_FUNCTIONS(HLOD_CHECK)
HLOD_BLAS_FUNCTIONS(HLOD_CHECK)
HLOD_FFT_FUNCTIONS(HLOD_CHECK)
HLOD_DNN_FUNCTIONS(HLOD_CHECK)
HLOD_NCCL_FUNCTIONS(HLOD_CHECK)

static_assert(kSuccess == CUDA_SUCCESS && kSuccess == CUBLAS_STATUS_SUCCESS);
static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kMajorVersion == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kMinorVersion == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(kCaptureThisThread == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);

static_assert(kMemoryType == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);

static_assert(kBlasOutOfMemory == CUBLAS_STATUS_ALLOC_FAILED);
static_assert(kF32 == CUDA_R_32F && kF64 == CUDA_R_64F && kF16 == CUDA_R_16F &&
              kBf16 == CUDA_R_16BF);
static_assert(kEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE && kAddBias == CUBLASLT_EPILOGUE_BIAS);
static_assert(kBiasPointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(kReductions == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(kComputeF32 == CUBLAS_COMPUTE_32F && kComputeF64 == CUBLAS_COMPUTE_64F);
static_assert(kComputeTf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(kTransposeA == CUBLASLT_MATMUL_DESC_TRANSA &&
              kTransposeB == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(CUBLAS_OP_N == 0 && CUBLAS_OP_T == 1);
static_assert(kBatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(kBatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(kMostWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(kAlignmentOfA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(kAlignmentOfA + 3 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
static_assert(sizeof(Heuristic::algorithm) == sizeof(cublasLtMatmulAlgo_t));
static_assert(offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0);

static_assert(kSuccess == CUFFT_SUCCESS && kForward == CUFFT_FORWARD && kInverse == CUFFT_INVERSE);
static_assert(kFftOutOfMemory == CUFFT_ALLOC_FAILED);
static_assert(kR2C == CUFFT_R2C && kC2R == CUFFT_C2R && kC2C == CUFFT_C2C);
static_assert(kD2Z == CUFFT_D2Z && kZ2D == CUFFT_Z2D && kZ2Z == CUFFT_Z2Z);

static_assert(kSuccess == CUDNN_STATUS_SUCCESS);
static_assert(kDnnF32 == CUDNN_DATA_FLOAT && kDnnF64 == CUDNN_DATA_DOUBLE);
static_assert(kFeaturesLast == CUDNN_TENSOR_NHWC && kCrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(kMayUseTf32 == CUDNN_DEFAULT_MATH && kOnlyFma == CUDNN_FMA_MATH);
static_assert(kImplicitGemm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);

static_assert(kSuccess == ncclSuccess && kNcclBytes == ncclUint8);

}  // namespace
}  // namespace hlod::cuda::api
#endif
