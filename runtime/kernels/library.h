#pragma once

#include <memory>

#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"
#include "runtime/abi/nest.h"

namespace hlod {

namespace proto {
class Exchange;
class Fft;
class Kernel;
class HostCall;
class Matrices;
class NanCheck;
class RngState;
class Scatter;
class SelectAndScatter;
class Sort;
class TopK;
}  // namespace proto

/// Readies any kernel of an executable. `code` is where its code section is mapped. The kernel
/// rounds as the instruction set `isa` does, even on a host that has a better one.
std::unique_ptr<Kernel> make_kernel(const proto::Kernel& spec, const void* code, Isa isa);

/// Its units are the points of the parallel axes, in row-major order.
std::unique_ptr<Kernel> make_interpreter(Nest nest, Isa isa);

std::unique_ptr<Kernel> make_scatter(const proto::Scatter& spec, Isa isa);
std::unique_ptr<Kernel> make_select_and_scatter(const proto::SelectAndScatter& spec, Isa isa);
std::unique_ptr<Kernel> make_sort(const proto::Sort& spec, Isa isa);
std::unique_ptr<Kernel> make_top_k(const proto::TopK& spec);
std::unique_ptr<Kernel> make_nan_check(const proto::NanCheck& spec);

std::unique_ptr<Kernel> make_fft(const proto::Fft& spec);
std::unique_ptr<Kernel> make_cholesky(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_triangular_solve(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_qr(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_householder_product(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_eigh(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_svd(const proto::Matrices& spec);

std::unique_ptr<Kernel> make_exchange(const proto::Exchange& spec);
std::unique_ptr<Kernel> make_host_call(const proto::HostCall& spec);
std::unique_ptr<Kernel> make_replica_id();
std::unique_ptr<Kernel> make_rng_state(const proto::RngState& spec);

}  // namespace hlod
