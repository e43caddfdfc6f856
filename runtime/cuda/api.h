// Declares the parts of NVIDIA's driver and libraries that hlod calls, so that building needs none
// of them. tests/cuda/headers_test.cc checks these declarations against NVIDIA's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace hlod::cuda::api {

using Status = int;
using Handle = void*;
using Pointer = uint64_t;  ///< To a GPU's memory.

inline constexpr Status kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100;
inline constexpr int kMajorVersion = 75, kMinorVersion = 76;  // Attributes of a device.
inline constexpr int kMemoryType = 2;                         // An attribute of a pointer.
inline constexpr unsigned kNonBlockingStream = 1, kEventWithoutTiming = 2;
inline constexpr int kCaptureThisThread = 1;

struct Uuid {
  char bytes[16];
};

// clang-format off
#define HLOD_DRIVER_FUNCTIONS(F) \
  F(cuInit, unsigned flags) \
  F(cuDriverGetVersion, int* version) \
  F(cuGetErrorString, Status status, const char** text) \
  F(cuDeviceGetCount, int* count) \
  F(cuDeviceGet, int* device, int number) \
  F(cuDeviceGetName, char* name, int room, int device) \
  F(cuDeviceGetUuid_v2, Uuid* uuid, int device) \
  F(cuDeviceGetAttribute, int* value, int attribute, int device) \
  F(cuDevicePrimaryCtxRetain, Handle* context, int device) \
  F(cuCtxPushCurrent_v2, Handle context) \
  F(cuCtxPopCurrent_v2, Handle* context) \
  F(cuCtxEnablePeerAccess, Handle peer, unsigned flags) \
  F(cuStreamCreate, Handle* stream, unsigned flags) \
  F(cuStreamSynchronize, Handle stream) \
  F(cuStreamWaitEvent, Handle stream, Handle event, unsigned flags) \
  F(cuEventCreate, Handle* event, unsigned flags) \
  F(cuEventRecord, Handle event, Handle stream) \
  F(cuEventSynchronize, Handle event) \
  F(cuEventDestroy_v2, Handle event) \
  F(cuMemGetInfo_v2, size_t* free, size_t* total) \
  F(cuMemAlloc_v2, Pointer* memory, size_t bytes) \
  F(cuMemFree_v2, Pointer memory) \
  F(cuPointerGetAttribute, void* value, int attribute, Pointer pointer) \
  F(cuMemcpyHtoDAsync_v2, Pointer to, const void* from, size_t bytes, Handle stream) \
  F(cuMemcpyDtoHAsync_v2, void* to, Pointer from, size_t bytes, Handle stream) \
  F(cuMemcpyDtoDAsync_v2, Pointer to, Pointer from, size_t bytes, Handle stream) \
  F(cuMemcpyPeerAsync, Pointer to, Handle to_context, Pointer from, Handle from_context, \
    size_t bytes, Handle stream) \
  F(cuMemsetD8Async, Pointer to, unsigned char value, size_t count, Handle stream) \
  F(cuMemsetD32Async, Pointer to, unsigned value, size_t count, Handle stream) \
  F(cuModuleLoadData, Handle* module, const void* image) \
  F(cuModuleGetFunction, Handle* function, Handle module, const char* name) \
  F(cuModuleUnload, Handle module) \
  F(cuLaunchKernel, Handle function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, \
    unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes, \
    Handle stream, void** arguments, void** extra) \
  F(cuStreamBeginCapture_v2, Handle stream, int mode) \
  F(cuStreamEndCapture, Handle stream, Handle* graph) \
  F(cuGraphInstantiateWithFlags, Handle* ready, Handle graph, unsigned long long flags) \
  F(cuGraphDestroy, Handle graph) \
  F(cuGraphLaunch, Handle ready, Handle stream) \
  F(cuGraphExecDestroy, Handle ready)
// clang-format on

// cuBLASLt.

inline constexpr Status kBlasOutOfMemory = 3;
inline constexpr int kF32 = 0, kF64 = 1, kF16 = 2, kBf16 = 14;
inline constexpr int kComputeF32 = 68, kComputeF64 = 70, kComputeTf32 = 77;
// Attributes of a product.
inline constexpr int kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBiasPointer = 8;
inline constexpr uint32_t kAddBias = 4;
inline constexpr int kBatchCount = 5, kBatchStride = 6;  // Of a layout.
// Of a preference. The alignments of B, C and D follow that of A.
inline constexpr int kMostWorkspace = 1, kReductions = 3, kAlignmentOfA = 5;
inline constexpr uint32_t kReduceInComputeType = 2;

struct Heuristic {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  Status status;
  float waves;
  int reserved[4];
};

// clang-format off
#define HLOD_BLAS_FUNCTIONS(F) \
  F(cublasLtCreate, Handle* library) \
  F(cublasLtMatmulDescCreate, Handle* product, int compute_type, int scale_type) \
  F(cublasLtMatmulDescSetAttribute, Handle product, int attribute, const void* value, size_t bytes) \
  F(cublasLtMatmulDescDestroy, Handle product) \
  F(cublasLtMatrixLayoutCreate, Handle* layout, int type, uint64_t rows, uint64_t columns, \
    int64_t column_stride) \
  F(cublasLtMatrixLayoutSetAttribute, Handle layout, int attribute, const void* value, size_t bytes) \
  F(cublasLtMatrixLayoutDestroy, Handle layout) \
  F(cublasLtMatmulPreferenceCreate, Handle* preference) \
  F(cublasLtMatmulPreferenceSetAttribute, Handle preference, int attribute, const void* value, \
    size_t bytes) \
  F(cublasLtMatmulPreferenceDestroy, Handle preference) \
  F(cublasLtMatmulAlgoGetHeuristic, Handle library, Handle product, Handle a, Handle b, Handle c, \
    Handle d, Handle preference, int room, Heuristic* found, int* count) \
  F(cublasLtMatmul, Handle library, Handle product, const void* alpha, const void* a, \
    Handle a_layout, const void* b, Handle b_layout, const void* beta, const void* c, \
    Handle c_layout, void* d, Handle d_layout, const void* algorithm, void* workspace, \
    size_t workspace_bytes, Handle stream)
// clang-format on

// cuFFT. A plan is a number.

inline constexpr Status kFftOutOfMemory = 2;
inline constexpr int kR2C = 0x2a, kC2R = 0x2c, kC2C = 0x29, kD2Z = 0x6a, kZ2D = 0x6c, kZ2Z = 0x69;
inline constexpr int kForward = -1, kInverse = 1;

// clang-format off
#define HLOD_FFT_FUNCTIONS(F) \
  F(cufftCreate, int* plan) \
  F(cufftDestroy, int plan) \
  F(cufftSetAutoAllocation, int plan, int allocates) \
  F(cufftMakePlanMany64, int plan, int rank, long long* lengths, long long* input_sizes, \
    long long input_stride, long long input_distance, long long* output_sizes, \
    long long output_stride, long long output_distance, int type, long long batch, \
    size_t* workspace_bytes) \
  F(cufftSetWorkArea, int plan, void* workspace) \
  F(cufftSetStream, int plan, Handle stream) \
  F(cufftXtExec, int plan, void* input, void* output, int direction)
// clang-format on

// cuDNN.

inline constexpr int kDnnF32 = 0, kDnnF64 = 1, kFeaturesLast = 1, kCrossCorrelation = 1;
inline constexpr int kMayUseTf32 = 0, kOnlyFma = 3;
/// This algorithm adds the same terms as a plain loop, unlike Winograd's and those by FFT.
inline constexpr int kImplicitGemm = 1;

// clang-format off
#define HLOD_DNN_FUNCTIONS(F) \
  F(cudnnCreate, Handle* library) \
  F(cudnnSetStream, Handle library, Handle stream) \
  F(cudnnCreateTensorDescriptor, Handle* tensor) \
  F(cudnnSetTensor4dDescriptor, Handle tensor, int format, int type, int batch, int features, \
    int height, int width) \
  F(cudnnDestroyTensorDescriptor, Handle tensor) \
  F(cudnnCreateFilterDescriptor, Handle* filter) \
  F(cudnnSetFilter4dDescriptor, Handle filter, int type, int format, int outputs, int features, \
    int height, int width) \
  F(cudnnDestroyFilterDescriptor, Handle filter) \
  F(cudnnCreateConvolutionDescriptor, Handle* convolution) \
  F(cudnnSetConvolution2dDescriptor, Handle convolution, int padding_down, int padding_across, \
    int stride_down, int stride_across, int dilation_down, int dilation_across, int mode, \
    int compute_type) \
  F(cudnnSetConvolutionGroupCount, Handle convolution, int groups) \
  F(cudnnSetConvolutionMathType, Handle convolution, int math) \
  F(cudnnDestroyConvolutionDescriptor, Handle convolution) \
  F(cudnnGetConvolutionForwardWorkspaceSize, Handle library, Handle input, Handle filter, \
    Handle convolution, Handle output, int algorithm, size_t* bytes) \
  F(cudnnConvolutionForward, Handle library, const void* alpha, Handle input, const void* x, \
    Handle filter, const void* w, Handle convolution, int algorithm, void* workspace, \
    size_t workspace_bytes, const void* beta, Handle output, void* y)
// clang-format on

// NCCL.

inline constexpr int kNcclBytes = 1;

struct NcclId {
  char bytes[128];
};

// clang-format off
#define HLOD_NCCL_FUNCTIONS(F) \
  F(ncclGetUniqueId, NcclId* id) \
  F(ncclCommInitRank, Handle* communicator, int ranks, NcclId id, int rank) \
  F(ncclGroupStart, void) \
  F(ncclGroupEnd, void) \
  F(ncclSend, const void* from, size_t count, int type, int peer, Handle communicator, \
    Handle stream) \
  F(ncclRecv, void* to, size_t count, int type, int peer, Handle communicator, Handle stream)
// clang-format on

#define HLOD_DECLARE(name, ...) Status (*name)(__VA_ARGS__);
struct Driver {
  HLOD_DRIVER_FUNCTIONS(HLOD_DECLARE)
};
struct Blas {
  HLOD_BLAS_FUNCTIONS(HLOD_DECLARE)
};
struct Fft {
  HLOD_FFT_FUNCTIONS(HLOD_DECLARE)
};
struct Dnn {
  HLOD_DNN_FUNCTIONS(HLOD_DECLARE)
};
struct Nccl {
  HLOD_NCCL_FUNCTIONS(HLOD_DECLARE)
};
#undef HLOD_DECLARE

// Each loads its library at the first call. With HLOD_CUDA_SIMULATE=1, a build with tests loads the
// simulator in place of all.

// These say what to install.
const Driver& driver();
const Blas& blas();
// These return null if the library is missing.
const Fft* fft();
const Dnn* dnn();
const Nccl* nccl();

/// One of the driver's or a library's objects, with the function that destroys it.
using OwnedHandle = std::unique_ptr<void, Status (*)(Handle)>;

/// Throws unless a call of the driver succeeded. `doing` follows "could not".
void check(Status status, const char* doing);

inline Pointer pointer_to(const void* memory) { return reinterpret_cast<Pointer>(memory); }

}  // namespace hlod::cuda::api
