#pragma once

// The kernels for attention, which compiler/ir/attention.h defines. They never hold more than a
// block of scores, so their memory does not grow with the lengths.
//
// A head's "rows" are the queries of all its group, in the order [position, group]. They share the
// head's keys and values. A block of scores has a line for each key, and a lane for each row of a
// "panel". So the softmax needs no sums across lanes, and keys and values need no transposing.

#include <memory>

#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"

namespace hlod {

namespace proto {
class Attention;
}

std::unique_ptr<Kernel> make_attention(const proto::Attention& spec, Isa isa);

/// `threads` only guides how finely the work is divided.
std::unique_ptr<Kernel> make_attention_backward(const proto::Attention& spec, Isa isa, int threads);

}  // namespace hlod
