#pragma once

#include <memory>

#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"

namespace hlod {

namespace proto {
class Convolution;
class Matmul;
}  // namespace proto

/// The units are a whole number per batch index, in batch order, so that a pipeline can run the
/// product a few batches at a time. `threads` only guides how finely the work is cut.
std::unique_ptr<Kernel> make_matmul(const proto::Matmul& spec, Isa isa, int threads);

std::unique_ptr<Kernel> make_convolution(const proto::Convolution& spec, Isa isa, int threads);

}  // namespace hlod
