#pragma once

#include "compiler/backend/cuda/lower/call_builder.h"
#include "proto/options.h"

// A GPU has no kernel library but cuBLASLt. So the calls of the CPU's become nests and products.

namespace hlod::cuda {

/// Afterwards each call is of a generated nest, of a matrix multiply in the form that cuBLASLt
/// takes, of a large copy, or of a kernel that is marked for the host.
void lower_calls(plan::Plan& plan, CudaTarget target);

/// The Kernel::name of a product that may use TF32.
inline constexpr std::string_view kTf32Product = "dot in TF32";

using Buffers = std::span<const BufferId>;

/// What the lowering of one call works on. Without steps, the call is left to the host.
struct Lowering {
  plan::Plan& plan;
  CudaTarget target;
  bool tf32 = false;  ///< For a product: the target allows it, or it would change no factor.
  Block steps;

  void add(CallBuilder& builder) { steps.push_back(builder.finish(plan)); }
};

void lower_matmul(Lowering& out, proto::Matmul spec, Buffers buffers);
void lower_convolution(Lowering& out, const proto::Convolution& spec, Buffers buffers);
void lower_scatter(Lowering& out, const proto::Scatter& spec, Buffers buffers);
void lower_select_and_scatter(Lowering& out, const proto::SelectAndScatter& spec, Buffers buffers);

/// Sorts rows in place, as proto::Sort says.
struct SortSpec {
  int64_t outer, length, inner;
  std::vector<ElementType> types;
  Nest less;
  bool has_ties = true;
};
void lower_sort(Lowering& out, SortSpec sorting, Buffers buffers);
/// The comparator of one array of unsigned integers.
Nest plain_less(ElementType type);
void lower_top_k(Lowering& out, const proto::TopK& spec, Buffers buffers);

/// These add nothing for a nest that is best left as it is.
void tile_transposes(Lowering& out, const Nest& nest, Buffers buffers);
void split_reduction(Lowering& out, const Nest& nest, Buffers buffers);

}  // namespace hlod::cuda
