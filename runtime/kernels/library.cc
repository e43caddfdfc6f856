#include "runtime/kernels/library.h"

#include <algorithm>
#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/abi/generated.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/attention/attention.h"
#include "runtime/kernels/gemm/products.h"
#include "runtime/kernels/interpreter/primitives.h"
#include "runtime/kernels/linalg/kernels.h"
#include "runtime/kernels/transpose.h"
#include "support/error.h"

namespace hlod {
namespace {

template <Isa kIsa>
void call_primitive(void* out, const void* a, const void* b, int64_t count, ScalarOp op,
                    ElementType type) {
  find_primitive(kIsa, op, type, type)(out, a, b, nullptr, count);
}

Library library_for(Isa isa) {
  constexpr decltype(Library::compute) kByIsa[] = {
      call_primitive<Isa::portable>, call_primitive<Isa::avx2>, call_primitive<Isa::avx512>};
  return {kByIsa[static_cast<int>(isa)],
          {transpose_of_size(1), transpose_of_size(2), transpose_of_size(4), transpose_of_size(8)}};
}

class Generated final : public Kernel {
 public:
  Generated(const proto::Generated& spec, const void* code, Isa isa)
      : function_(reinterpret_cast<GeneratedFunction>(
            const_cast<char*>(static_cast<const char*>(code) + spec.entry()))),
        library_(library_for(isa)),
        immediates_(spec.immediates().begin(), spec.immediates().end()) {
    units_ = spec.units();
    cycles_ = spec.cycles();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    function_(buffers, immediates_.data(), begin, end, &library_);
  }

 private:
  GeneratedFunction function_;
  Library library_;
  std::vector<uint64_t> immediates_;
};

/// Copies buffer 0 to buffer 1. A unit of work is a byte.
class Copy final : public Kernel {
 public:
  explicit Copy(int64_t bytes) {
    units_ = bytes;
    cycles_ = bytes / 8;
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    if (buffers[0] == buffers[1]) return;
    std::memcpy(static_cast<char*>(buffers[1]) + begin, static_cast<char*>(buffers[0]) + begin,
                end - begin);
  }
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const proto::Kernel& spec, const void* code, Isa isa,
                                    int threads) {
  if (threads == 0) threads = thread_count();
  using Spec = proto::Kernel;
  switch (spec.kind_case()) {
    case Spec::kGenerated: return std::make_unique<Generated>(spec.generated(), code, isa);
    case Spec::kNest: return make_interpreter(decode(spec.nest()), isa);
    case Spec::kCopy: return std::make_unique<Copy>(spec.copy().bytes());
    case Spec::kMatmul: return make_matmul(spec.matmul(), isa, threads);
    case Spec::kRaggedMatmul: return make_ragged_matmul(spec.ragged_matmul(), isa, threads);
    case Spec::kConvolution: return make_convolution(spec.convolution(), isa, threads);
    case Spec::kAttention: return make_attention(spec.attention(), isa);
    case Spec::kAttentionBackward:
      return make_attention_backward(spec.attention_backward(), isa, threads);
    case Spec::kScatter: return make_scatter(spec.scatter(), isa);
    case Spec::kSort: return make_sort(spec.sort(), isa);
    case Spec::kTopK: return make_top_k(spec.top_k());
    case Spec::kSelectAndScatter: return make_select_and_scatter(spec.select_and_scatter(), isa);
    case Spec::kFft: return make_fft(spec.fft());
    case Spec::kCholesky: return make_cholesky(spec.cholesky(), isa);
    case Spec::kLu: return make_lu(spec.lu(), isa);
    case Spec::kTriangularSolve: return make_triangular_solve(spec.triangular_solve(), isa);
    case Spec::kTridiagonalSolve: return make_tridiagonal_solve(spec.tridiagonal_solve());
    case Spec::kQr: return make_qr(spec.qr());
    case Spec::kHouseholderProduct: return make_householder_product(spec.householder_product());
    case Spec::kEigh: return make_eigh(spec.eigh());
    case Spec::kSvd: return make_svd(spec.svd());
    case Spec::kExchange: return make_exchange(spec.exchange());
    case Spec::kHostCall: return make_host_call(spec.host_call());
    case Spec::kReplicaId: return make_replica_id();
    case Spec::kRngState: return make_rng_state(spec.rng_state());
    case Spec::kNanCheck: return make_nan_check(spec.nan_check());
    case Spec::kForeignCall:
    case Spec::KIND_NOT_SET: break;
  }
  refuse("the executable is damaged: a kernel is of no known kind");
}

}  // namespace hlod
