#pragma once

// The entry points of this folder: the kernels for dots and convolutions. gemm.h describes the
// method.

#include <memory>

#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"

namespace hlod {

namespace proto {
class Convolution;
class Matmul;
class RaggedMatmul;
}  // namespace proto

/// A pipeline may run a product a few batch indices at a time, and one with a packed factor a few
/// rows at a time. `threads` only guides how finely the work is divided.
std::unique_ptr<Kernel> make_matmul(const proto::Matmul& spec, Isa isa, int threads);

std::unique_ptr<Kernel> make_ragged_matmul(const proto::RaggedMatmul& spec, Isa isa, int threads);

std::unique_ptr<Kernel> make_convolution(const proto::Convolution& spec, Isa isa, int threads);

}  // namespace hlod
