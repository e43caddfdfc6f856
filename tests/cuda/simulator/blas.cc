// cuBLASLt's matrix multiply, done by the CPU's from the same descriptors.

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/kernels/gemm/products.h"
#include "support/error.h"
#include "tests/cuda/simulator/machine.h"

namespace hlod::simulator {
namespace {

constexpr Status kInvalidArgument = 7, kNotSupported = 15;
constexpr int64_t kLongestBatch = 65'535;

/// Any of the library's descriptors.
struct Descriptor {
  int type = kF32;  ///< That of a layout's elements, or the one that a product computes in.
  int64_t rows = 0, columns = 0, column_stride = 0;
  std::map<int, int64_t> attributes;

  int64_t operator[](int attribute) const {
    return attributes.contains(attribute) ? attributes.at(attribute) : 0;
  }
};

Descriptor& at(Handle handle) { return *static_cast<Descriptor*>(handle); }

Status create(Handle* handle, Descriptor descriptor) {
  *handle = new Descriptor(std::move(descriptor));
  return kSuccess;
}

Status set(Handle handle, int attribute, const void* value, size_t bytes, size_t expected) {
  if (bytes != expected) return kInvalidArgument;
  std::memcpy(&at(handle).attributes[attribute], value, bytes);
  return kSuccess;
}

int64_t size_of(int type) { return type == kF64 ? 8 : type == kF32 ? 4 : 2; }

double load(int type, const std::byte* array, int64_t i) {
  switch (type) {
    case kF64: return reinterpret_cast<const double*>(array)[i];
    case kF32: return reinterpret_cast<const float*>(array)[i];
    case kF16: return reinterpret_cast<const _Float16*>(array)[i];
    default:
      return std::bit_cast<float>(uint32_t{reinterpret_cast<const uint16_t*>(array)[i]} << 16);
  }
}

uint16_t to_bf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void store(int type, std::byte* array, int64_t i, double x) {
  switch (type) {
    case kF64: reinterpret_cast<double*>(array)[i] = x; break;
    case kF32: reinterpret_cast<float*>(array)[i] = static_cast<float>(x); break;
    case kF16: reinterpret_cast<_Float16*>(array)[i] = static_cast<_Float16>(x); break;
    default: reinterpret_cast<uint16_t*>(array)[i] = to_bf16(static_cast<float>(x));
  }
}

/// A batch of column-major matrices on the GPU.
struct Matrices {
  const void* start;
  Descriptor layout;
  int64_t alignment;  ///< That which the algorithm counts on.
  bool is_transposed = false;

  int64_t rows() const { return is_transposed ? layout.columns : layout.rows; }
  int64_t columns() const { return is_transposed ? layout.rows : layout.columns; }

  std::span<std::byte> bytes() const {
    const int64_t size = size_of(layout.type);
    if ((pointer_to(start) | (layout.column_stride | layout[kBatchStride]) * size) % alignment) {
      refuse("a matrix is less aligned than its algorithm was told");
    }
    const size_t count = size * ((layout[kBatchCount] - 1) * layout[kBatchStride] +
                                 (layout.columns - 1) * layout.column_stride + layout.rows);
    return {device_bytes(pointer_to(start), count), count};
  }

  /// Calls `visit` with each element's place and row, going down the columns.
  void for_each(const auto& visit) const {
    const int64_t down = is_transposed ? layout.column_stride : 1;
    const int64_t across = is_transposed ? 1 : layout.column_stride;
    for (int64_t matrix = 0; matrix < layout[kBatchCount]; ++matrix) {
      for (int64_t column = 0; column < columns(); ++column) {
        for (int64_t row = 0; row < rows(); ++row) {
          visit(matrix * layout[kBatchStride] + column * across + row * down, row);
        }
      }
    }
  }
};

/// The CPU's kernel is row-major, so it computes the transpose of d, as b' times a'.
template <class T>
void multiply(const Descriptor& product, const Matrices& a, const Matrices& b, const Matrices& d) {
  std::byte* const result = d.bytes().data();
  proto::Matmul spec;
  const auto dense = [&](const Matrices& x, proto::Matmul::Operand& operand) {
    operand.add_batch_strides(x.rows() * x.columns());
    operand.set_row_stride(x.rows());
    operand.set_column_stride(1);
    const std::span<std::byte> bytes = x.bytes();
    if (result < bytes.data() + bytes.size() && bytes.data() < result + d.bytes().size()) {
      refuse("a product overlaps one of its factors");
    }
    std::vector<T> all;
    x.for_each([&](int64_t i, int64_t) {
      const T value = load(x.layout.type, bytes.data(), i);
      all.push_back(product.type == kComputeTf32 ? to_tf32(value) : value);
    });
    return all;
  };
  std::vector<T> left = dense(b, *spec.mutable_a()), right = dense(a, *spec.mutable_b());
  std::vector<T> sums(d.layout[kBatchCount] * d.rows() * d.columns());
  spec.set_type(static_cast<uint32_t>(sizeof(T) == 8 ? ElementType::f64 : ElementType::f32));
  spec.add_batch(d.layout[kBatchCount]);
  spec.set_m(d.columns());
  spec.set_n(d.rows());
  spec.set_k(a.columns());
  void* const buffers[] = {left.data(), right.data(), sums.data()};
  const auto kernel = make_matmul(spec, host_isa(), 1);
  kernel->run(buffers, 0, kernel->units());

  const std::byte* bias =
      product[kEpilogue] == kAddBias
          ? device_bytes(product[kBiasPointer], d.rows() * size_of(d.layout.type))
          : nullptr;
  d.for_each([&, sum = sums.data()](int64_t i, int64_t row) {
    const T own = sum[i];
    store(d.layout.type, result, i,
          bias ? own + static_cast<T>(load(d.layout.type, bias, row)) : own);
  });
}

bool is_supported(const Descriptor& product, const Descriptor& a, const Descriptor& b,
                  const Descriptor& d) {
  const bool has_fitting_types = a.type == b.type &&
                                 (d.type == a.type || (d.type == kF32 && size_of(a.type) == 2)) &&
                                 (product.type == kComputeF64) == (a.type == kF64) &&
                                 (product.type != kComputeTf32 || a.type == kF32);
  return has_fitting_types && d[kBatchCount] <= kLongestBatch && a[kBatchCount] == d[kBatchCount] &&
         b[kBatchCount] == d[kBatchCount];
}

}  // namespace

float to_tf32(float x) {
  return std::isfinite(x) ? std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1fffU)
                          : x;
}

extern "C" {

Status cublasLtCreate(Handle* library) { return create(library, {}); }
Status cublasLtMatmulDescCreate(Handle* product, int compute_type, int scale_type) {
  if (scale_type != (compute_type == kComputeF64 ? kF64 : kF32)) return kInvalidArgument;
  return create(product, {compute_type});
}
Status cublasLtMatmulPreferenceCreate(Handle* preference) { return create(preference, {}); }

Status cublasLtMatrixLayoutCreate(Handle* layout, int type, uint64_t rows, uint64_t columns,
                                  int64_t column_stride) {
  if (column_stride < static_cast<int64_t>(rows) || std::max(rows, columns) > INT32_MAX) {
    return kInvalidArgument;
  }
  return create(layout,
                {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), column_stride});
}

Status cublasLtMatmulDescSetAttribute(Handle product, int attribute, const void* value,
                                      size_t bytes) {
  return set(product, attribute, value, bytes, attribute == kBiasPointer ? 8 : 4);
}

Status cublasLtMatrixLayoutSetAttribute(Handle layout, int attribute, const void* value,
                                        size_t bytes) {
  return set(layout, attribute, value, bytes, attribute == kBatchStride ? 8 : 4);
}

Status cublasLtMatmulPreferenceSetAttribute(Handle preference, int attribute, const void* value,
                                            size_t bytes) {
  return set(preference, attribute, value, bytes, attribute == kMostWorkspace ? 8 : 4);
}

Status cublasLtMatmulDescDestroy(Handle product) { return destroy<Descriptor>(product); }
Status cublasLtMatrixLayoutDestroy(Handle layout) { return destroy<Descriptor>(layout); }
Status cublasLtMatmulPreferenceDestroy(Handle preference) {
  return destroy<Descriptor>(preference);
}

/// The algorithm is the alignments that it may count on.
Status cublasLtMatmulAlgoGetHeuristic(Handle, Handle product, Handle a, Handle b, Handle, Handle d,
                                      Handle preference, int, Heuristic* found, int* count) {
  if (!is_supported(at(product), at(a), at(b), at(d))) return kNotSupported;
  for (int i = 0; i < 4; ++i) {
    found->algorithm[i] = at(preference).attributes.emplace(kAlignmentOfA + i, 256).first->second;
  }
  *count = 1;
  return kSuccess;
}

Status cublasLtMatmul(Handle, Handle product, const void* alpha, const void* a, Handle a_layout,
                      const void* b, Handle b_layout, const void* beta, const void*, Handle,
                      void* d, Handle d_layout, const void* algorithm, void* workspace,
                      size_t workspace_bytes, Handle stream) {
  const Descriptor& how = at(product);
  const bool is_double = how.type == kComputeF64;
  const auto scale = [&](const void* x) {
    return load(is_double ? kF64 : kF32, static_cast<const std::byte*>(x), 0);
  };
  const auto* alignments = static_cast<const int64_t*>(algorithm);
  const Matrices left{a, at(a_layout), alignments[0], how[kTransposeA] != 0};
  const Matrices right{b, at(b_layout), alignments[1], how[kTransposeB] != 0};
  const Matrices result{d, at(d_layout), alignments[3]};
  if (scale(alpha) != 1 || scale(beta) != 0 || left.columns() != right.rows() ||
      result.rows() != left.rows() || result.columns() != right.columns() ||
      result.layout.column_stride != result.rows() ||
      result.layout[kBatchStride] != result.rows() * result.columns() ||
      pointer_to(workspace) % 256 != 0) {
    return kInvalidArgument;
  }
  const char* what = size_of(left.layout.type) == 2 ? "16-bit product" : "product";
  return call([&] {
    Stream::of(stream).submit(what, [=] {
      device_bytes(pointer_to(workspace), workspace_bytes);
      (is_double ? multiply<double> : multiply<float>)(how, left, right, result);
    });
  });
}

}  // extern "C"

}  // namespace hlod::simulator
