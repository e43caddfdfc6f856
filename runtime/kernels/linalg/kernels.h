#pragma once

// The entry points of the factorisations and solves. proto/executable.proto says what each does.

#include <memory>

#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"

namespace hlod {

namespace proto {
class Matrices;
}

// These run on the micro-kernels of `isa`, and round as those do.
std::unique_ptr<Kernel> make_cholesky(const proto::Matrices& spec, Isa isa);
std::unique_ptr<Kernel> make_lu(const proto::Matrices& spec, Isa isa);
std::unique_ptr<Kernel> make_triangular_solve(const proto::Matrices& spec, Isa isa);

std::unique_ptr<Kernel> make_tridiagonal_solve(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_qr(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_householder_product(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_eigh(const proto::Matrices& spec);
std::unique_ptr<Kernel> make_svd(const proto::Matrices& spec);

}  // namespace hlod
