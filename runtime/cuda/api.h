// Declares the part of NVIDIA's driver and of cuBLASLt that hlod calls, so that building needs
// neither. tests/cuda/headers_test.cc checks these declarations against NVIDIA's own.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hlod::cuda::api {

using Status = int;
using Handle = void*;
using Pointer = uint64_t;  ///< To a GPU's memory.

inline constexpr Status kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100;
inline constexpr int kMajorVersion = 75, kMinorVersion = 76;  // Attributes of a device.
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr int kCaptureThisThread = 1;

// clang-format off
#define HLOD_DRIVER_FUNCTIONS(F) \
  F(cuInit, unsigned flags) \
  F(cuGetErrorString, Status status, const char** text) \
  F(cuDeviceGetCount, int* count) \
  F(cuDeviceGet, int* device, int number) \
  F(cuDeviceGetName, char* name, int room, int device) \
  F(cuDeviceGetAttribute, int* value, int attribute, int device) \
  F(cuDevicePrimaryCtxRetain, Handle* context, int device) \
  F(cuCtxPushCurrent_v2, Handle context) \
  F(cuCtxPopCurrent_v2, Handle* context) \
  F(cuStreamCreate, Handle* stream, unsigned flags) \
  F(cuStreamSynchronize, Handle stream) \
  F(cuMemGetInfo_v2, size_t* free, size_t* total) \
  F(cuMemAlloc_v2, Pointer* memory, size_t bytes) \
  F(cuMemFree_v2, Pointer memory) \
  F(cuMemcpyHtoDAsync_v2, Pointer to, const void* from, size_t bytes, Handle stream) \
  F(cuMemcpyDtoHAsync_v2, void* to, Pointer from, size_t bytes, Handle stream) \
  F(cuMemcpyDtoDAsync_v2, Pointer to, Pointer from, size_t bytes, Handle stream) \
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

inline constexpr int kF32 = 0, kF64 = 1;
inline constexpr int kComputeF32 = 68, kComputeF64 = 70, kComputeTf32 = 77;
inline constexpr int kTransposeA = 3, kTransposeB = 4;       // Attributes of a product.
inline constexpr int kBatchCount = 5, kBatchStride = 6;      // Of a layout.
inline constexpr int kMostWorkspace = 1, kAlignmentOfA = 5;  // Of a preference. B, C and D follow.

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

#define HLOD_DECLARE(name, ...) Status (*name)(__VA_ARGS__);
struct Driver {
  HLOD_DRIVER_FUNCTIONS(HLOD_DECLARE)
};
struct Blas {
  HLOD_BLAS_FUNCTIONS(HLOD_DECLARE)
};
#undef HLOD_DECLARE

/// Each loads its library at the first call, or says what to install. With HLOD_CUDA_SIMULATE=1, a
/// build with tests loads the simulator in place of both.
const Driver& driver();
const Blas& blas();

/// Throws unless a call of the driver succeeded. `doing` follows "could not".
void check(Status status, const char* doing);

}  // namespace hlod::cuda::api
