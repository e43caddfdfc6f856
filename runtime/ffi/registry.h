// The process's FFI handlers by name, and the types of their state by number.
// Any thread may use it, on both sides of a fork, and from inside a handler: it has no lock.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/ffi/abi.h"

namespace hlod::ffi {

struct Target {
  abi::Bundle handlers;
  int minor_version = abi::kMinorVersion;  ///< That of the header that they were built with.
};

/// Asks `handlers.execute` for its metadata, and refuses a version that the runtime cannot call.
/// Registering a name again affects only the executables that are loaded afterwards.
void register_target(std::string_view name, const abi::Bundle& handlers);

/// Registers a function of the interface that XLA had before its FFI. These have their own names.
void register_untyped_target(std::string_view name, void* function);

/// A library may register a name for several platforms. Only the CPU's handler is of use here.
bool is_for_cpu(std::string_view platform);

/// A resolver is told of a name that nobody has registered, and may register it.
using Resolver = void(const char* name);
void set_resolver(Resolver* resolver);

/// These return null if even the resolver does not know the name.
const Target* find_target(std::string_view name);
void* find_untyped_target(std::string_view name);

/// Returns the type's number, which is `type` unless that is zero. `deleter` may be null.
int64_t register_type(std::string_view name, int64_t type, abi::Deleter* deleter);

/// Returns null for a type that has no deleter, or that nobody has registered.
abi::Deleter* deleter_of(int64_t type);

}  // namespace hlod::ffi
