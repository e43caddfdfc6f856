// Autotuning for level 3: it finds the fastest version of a nest by running several.
#pragma once

#include <span>
#include <vector>

#include "compiler/backend/cpu/vector_layout.h"

namespace hlod::cpu {

/// One way to compute a nest.
struct Variant {
  Nest nest;
  VectorLayout layout;
};

/// The first variant is the one that choose_layout would take.
std::vector<Variant> variants_of(const Nest& nest, Isa isa);

/// Compiles the variants, and times them on this machine with buffers of these sizes. Returns the
/// position of the fastest, or 0 if none clearly wins.
size_t find_fastest_variant(std::span<const Variant> variants, IntSpan buffer_bytes, Isa isa);

}  // namespace hlod::cpu
