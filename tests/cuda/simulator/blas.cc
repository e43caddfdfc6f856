// cuBLASLt's matrix multiply, done by the CPU's from the same descriptors.

#include <cstring>
#include <map>

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/kernels/gemm/products.h"
#include "support/error.h"
#include "tests/cuda/simulator/stream.h"

namespace hlod::simulator {
namespace {

constexpr Status kInvalidArgument = 7;

/// Any of the library's descriptors.
struct Descriptor {
  int type = kF32;
  int64_t rows = 0, columns = 0, column_stride = 0;
  std::map<int, int64_t> attributes;
};

Descriptor& at(Handle handle) { return *static_cast<Descriptor*>(handle); }

Status create(Handle* handle, Descriptor descriptor) {
  *handle = new Descriptor(std::move(descriptor));
  return kSuccess;
}

Status destroy_description(Handle handle) {
  delete &at(handle);
  return kSuccess;
}

Status set(Handle handle, int attribute, const void* value, size_t bytes, size_t expected) {
  if (bytes != expected) return kInvalidArgument;
  std::memcpy(&at(handle).attributes[attribute], value, bytes);
  return kSuccess;
}

/// Describes the transpose of what the product sees, and gives its rows and columns.
std::pair<int64_t, int64_t> describe(Descriptor& layout, bool transposed,
                                     proto::Matmul::Operand& out) {
  out.add_batch_strides(layout.attributes[kBatchStride]);
  out.set_row_stride(transposed ? 1 : layout.column_stride);
  out.set_column_stride(transposed ? layout.column_stride : 1);
  return transposed ? std::pair(layout.rows, layout.columns)
                    : std::pair(layout.columns, layout.rows);
}

std::byte* checked(const void* matrix, Descriptor layout, int64_t alignment) {
  const auto address = reinterpret_cast<uint64_t>(matrix);
  if (address % alignment != 0) refuse("a matrix is less aligned than its algorithm was told");
  const int64_t elements = (layout.attributes[kBatchCount] - 1) * layout.attributes[kBatchStride] +
                           (layout.columns - 1) * layout.column_stride + layout.rows;
  return device_bytes(address, elements * (layout.type == kF64 ? 8 : 4));
}

}  // namespace

extern "C" {

Status cublasLtCreate(Handle* library) { return create(library, {}); }
Status cublasLtMatmulDescCreate(Handle* product, int, int scale_type) {
  return create(product, {scale_type});
}
Status cublasLtMatmulPreferenceCreate(Handle* preference) { return create(preference, {}); }

Status cublasLtMatrixLayoutCreate(Handle* layout, int type, uint64_t rows, uint64_t columns,
                                  int64_t column_stride) {
  if (column_stride < static_cast<int64_t>(rows)) return kInvalidArgument;
  return create(layout,
                {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), column_stride});
}

Status cublasLtMatmulDescSetAttribute(Handle product, int attribute, const void* value,
                                      size_t bytes) {
  return set(product, attribute, value, bytes, 4);
}

Status cublasLtMatrixLayoutSetAttribute(Handle layout, int attribute, const void* value,
                                        size_t bytes) {
  return set(layout, attribute, value, bytes, attribute == kBatchStride ? 8 : 4);
}

Status cublasLtMatmulPreferenceSetAttribute(Handle preference, int attribute, const void* value,
                                            size_t bytes) {
  return set(preference, attribute, value, bytes, attribute == kMostWorkspace ? 8 : 4);
}

Status cublasLtMatmulDescDestroy(Handle product) { return destroy_description(product); }
Status cublasLtMatrixLayoutDestroy(Handle layout) { return destroy_description(layout); }
Status cublasLtMatmulPreferenceDestroy(Handle preference) {
  return destroy_description(preference);
}

/// The algorithm is the alignments that it may count on.
Status cublasLtMatmulAlgoGetHeuristic(Handle, Handle, Handle, Handle, Handle, Handle,
                                      Handle preference, int, Heuristic* found, int* count) {
  for (int i = 0; i < 4; ++i) {
    found->algorithm[i] = at(preference).attributes.emplace(kAlignmentOfA + i, 256).first->second;
  }
  *count = 1;
  return kSuccess;
}

Status cublasLtMatmul(Handle, Handle product, const void* alpha, const void* a, Handle a_layout,
                      const void* b, Handle b_layout, const void* beta, const void*, Handle,
                      void* d, Handle d_layout, const void* algorithm, void*, size_t, Handle) {
  const bool is_double = at(product).type == kF64;
  const auto scale = [&](const void* x) {
    return is_double ? *static_cast<const double*>(x) : *static_cast<const float*>(x);
  };
  proto::Matmul spec;
  const auto [m, k] =
      describe(at(b_layout), at(product).attributes[kTransposeB] != 0, *spec.mutable_a());
  const auto [other_k, n] =
      describe(at(a_layout), at(product).attributes[kTransposeA] != 0, *spec.mutable_b());
  Descriptor& result = at(d_layout);
  if (scale(alpha) != 1 || scale(beta) != 0 || k != other_k || result.rows != n ||
      result.columns != m || result.column_stride != n ||
      result.attributes[kBatchStride] != m * n) {
    return kInvalidArgument;
  }
  spec.set_type(static_cast<uint32_t>(is_double ? ElementType::f64 : ElementType::f32));
  spec.add_batch(result.attributes[kBatchCount]);
  spec.set_m(m);
  spec.set_n(n);
  spec.set_k(k);
  int64_t alignments[4];
  std::memcpy(alignments, algorithm, sizeof alignments);
  return submit("product", [=, first = at(a_layout), second = at(b_layout)] {
    void* const buffers[] = {checked(b, second, alignments[1]), checked(a, first, alignments[0]),
                             checked(d, result, alignments[3])};
    const auto kernel = make_matmul(spec, host_isa(), 1);
    kernel->run(buffers, 0, kernel->units());
  });
}

}  // extern "C"

}  // namespace hlod::simulator
