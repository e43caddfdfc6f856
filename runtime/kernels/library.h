#pragma once

// The kernel library: the precompiled kernels that an executable can call. Each function here makes
// a Kernel from a message of proto/executable.proto, and refuses a message that is damaged. A
// kernel divides its work into independent units, which the runtime shares among threads.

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
class NanCheck;
class RngState;
class Scatter;
class SelectAndScatter;
class Sort;
class TopK;
}  // namespace proto

/// Makes a runnable kernel from its description in an executable. `code` is where the executable's
/// code section is mapped. The kernel rounds as the instruction set `isa` does, even on a host that
/// has a better one. Its units suit so many `threads`, or by default thread_count().
std::unique_ptr<Kernel> make_kernel(const proto::Kernel& spec, const void* code, Isa isa,
                                    int threads = 0);

/// Makes a kernel that interprets a loop nest. Its units are the points of the nest's parallel
/// axes, in row-major order.
std::unique_ptr<Kernel> make_interpreter(Nest nest, Isa isa);

std::unique_ptr<Kernel> make_scatter(const proto::Scatter& spec, Isa isa);
std::unique_ptr<Kernel> make_select_and_scatter(const proto::SelectAndScatter& spec, Isa isa);
std::unique_ptr<Kernel> make_sort(const proto::Sort& spec, Isa isa);
std::unique_ptr<Kernel> make_top_k(const proto::TopK& spec);
std::unique_ptr<Kernel> make_nan_check(const proto::NanCheck& spec);

std::unique_ptr<Kernel> make_fft(const proto::Fft& spec);

std::unique_ptr<Kernel> make_exchange(const proto::Exchange& spec);
std::unique_ptr<Kernel> make_host_call(const proto::HostCall& spec);
std::unique_ptr<Kernel> make_replica_id();
std::unique_ptr<Kernel> make_rng_state(const proto::RngState& spec);

}  // namespace hlod
