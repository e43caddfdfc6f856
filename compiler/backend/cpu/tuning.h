// Autotuning for level 3: it finds the fastest version of a nest by running several.
#pragma once

#include <optional>

#include "compiler/backend/cpu/vector_layout.h"

namespace hlod::cpu {

/// One way to compute a nest.
struct Variant {
  Nest nest;
  VectorLayout layout;
};

/// Compiles the variants of a nest, and times them on this machine with buffers of these sizes.
/// Returns the fastest, if it clearly beats the layout that choose_layout would take.
std::optional<Variant> find_faster_variant(const Nest& nest, IntSpan buffer_bytes, Isa isa);

}  // namespace hlod::cpu
