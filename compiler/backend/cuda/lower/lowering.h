// Gives a GPU a way to run each call of a plan.
//
// The GPU's library has large copies, exchanges, and what cuBLASLt, cuDNN and cuFFT do. Every other
// spec, such as a sort, is expanded into nests and products, or else left to the host.
#pragma once

#include "compiler/backend/cuda/lower/call_builder.h"
#include "proto/options.h"

namespace hlod::cuda {

/// See compiler::Backend::has_library_kernel.
bool has_library_kernel(const proto::Kernel& spec);

/// Afterwards the kernel of each call is a generated nest, one that the GPU's library has, or one
/// that is marked to run on the host.
void lower_calls(plan::Plan& plan, CudaTarget target);

/// Moves work from the nests that read a product into the product, where cuBLASLt can do it.
void fuse_epilogues(plan::Plan& plan);

// The plan::Kernel::name of calls that may use TF32.
inline constexpr std::string_view kTf32Product = "dot in TF32";
inline constexpr std::string_view kTf32Convolution = "convolution in TF32";

using Buffers = std::span<const BufferId>;

/// Collects the steps that replace one call. If there are none, the call is left to the host.
struct Lowering {
  plan::Plan& plan;
  CudaTarget target;
  /// A product may use TF32, either because the target allows it or because it would be exact.
  bool tf32 = false;
  Block steps;

  void add(CallBuilder& builder) { steps.push_back(builder.finish(plan)); }
};

// These tell whether a spec has the form that its step in cuda.proto describes.
bool suits_cublas(const proto::Matmul& spec);
bool suits_cudnn(const proto::Convolution& spec);
bool suits_cufft(const proto::Fft& spec);

/// A product with fewer is not worth a call of a library.
inline constexpr double kFewestMultiplies = 1 << 17;
inline constexpr int64_t kLargestLibrarySize = std::numeric_limits<int32_t>::max();

proto::Matmul::Operand matrix_of(int64_t offset, int64_t batch_stride, int64_t row_stride,
                                 int64_t column_stride);
void lower_matmul(Lowering& out, proto::Matmul spec, Buffers buffers);
void lower_ragged_matmul(Lowering& out, const proto::RaggedMatmul& spec, Buffers buffers);
void lower_convolution(Lowering& out, const proto::Convolution& spec, Buffers buffers);
void lower_fft(Lowering& out, plan::Kernel kernel, Buffers buffers);
void lower_scatter(Lowering& out, const proto::Scatter& spec, Buffers buffers);
void lower_select_and_scatter(Lowering& out, const proto::SelectAndScatter& spec, Buffers buffers);

/// A proto::Sort whose comparator has been decoded. Scatter and top-k build their own.
struct SortSpec {
  int64_t outer, length, inner;
  std::vector<ElementType> types;
  Nest less;
  bool has_ties = true;  ///< Elements may compare as equal, so stability takes extra work.
};
void lower_sort(Lowering& out, SortSpec sorting, Buffers buffers);
/// The comparator that sorts one array of unsigned integers.
Nest plain_less(ElementType type);
void lower_top_k(Lowering& out, const proto::TopK& spec, Buffers buffers);

/// These two replace a nest that would use the GPU badly, and add no step for any other nest.
void tile_transposes(Lowering& out, const Nest& nest, Buffers buffers);
void split_reduction(Lowering& out, const Nest& nest, Buffers buffers);

}  // namespace hlod::cuda
