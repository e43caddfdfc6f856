// Gives a GPU a way to run each call of a plan.
//
// The GPU's library has only large copies and cuBLASLt's matrix products. Every other spec, such as
// a sort or a convolution, is expanded into nests and products, or else left to the host.
#pragma once

#include "compiler/backend/cuda/lower/call_builder.h"
#include "proto/options.h"

namespace hlod::cuda {

/// See compiler::Backend::has_library_kernel.
bool has_library_kernel(const proto::Kernel& spec);

/// Afterwards the kernel of each call is a generated nest, one that the GPU's library has, or one
/// that is marked to run on the host.
void lower_calls(plan::Plan& plan, CudaTarget target);

/// The plan::Kernel::name of a product that may use TF32.
inline constexpr std::string_view kTf32Product = "dot in TF32";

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

/// Whether a product has the form that proto::cuda::Product describes.
bool suits_cublas(const proto::Matmul& spec);

void lower_matmul(Lowering& out, proto::Matmul spec, Buffers buffers);
void lower_ragged_matmul(Lowering& out, const proto::RaggedMatmul& spec, Buffers buffers);
void lower_convolution(Lowering& out, const proto::Convolution& spec, Buffers buffers);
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
