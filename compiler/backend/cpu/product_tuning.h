// Autotuning for level 3: it finds the blocking that suits a product and this machine's caches.
#pragma once

#include <span>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/array_type.h"
#include "runtime/abi/isa.h"

namespace hlod::cpu {

/// The matrix product or convolution `spec`, with each blocking that is worth timing. The first is
/// `spec` itself. There are none for any other kernel, or for a product with a vector.
std::vector<proto::Kernel> blockings_of(const proto::Kernel& spec);

/// Times them on all threads, and returns the position of the fastest, or 0 if none clearly wins.
/// A run of the whole program reads `weight_bytes`, and so may find no weight in cache.
size_t find_fastest_blocking(std::span<const proto::Kernel> blockings, IntSpan buffer_bytes,
                             int64_t weight_bytes, Isa isa);

}  // namespace hlod::cpu
