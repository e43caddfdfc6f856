// The kernels that call foreign code.
#pragma once

#include <memory>

#include "runtime/abi/kernel.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"

namespace hlod::proto {
class ForeignCall;
}

namespace hlod::ffi {

/// The handlers that one call site is bound to, and the state that their first stage left.
struct Instance {
  Target target;
  bool is_instantiated = false;
  State state;
};

/// Makes a kernel that calls handlers of the typed FFI, and instantiates them if nobody has yet.
std::unique_ptr<Kernel> make_typed_call(const proto::ForeignCall& spec,
                                        std::shared_ptr<Instance> instance);

/// Makes a kernel that passes bare pointers to `function`, as XLA did before it had a typed FFI.
std::unique_ptr<Kernel> make_untyped_call(const proto::ForeignCall& spec, void* function);

}  // namespace hlod::ffi
