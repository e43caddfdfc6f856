#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What the plugin asks of Python. sdk/python/hlod_jax/_hooks.py is the other side.
namespace hlod::pjrt {

// Only the framework can read its own StableHLO bytecode.

/// The program in MLIR's generic text, or nothing if that would be slow to make.
std::string print_stablehlo(std::string_view bytes);
/// The program as a serialized HloModuleProto.
std::string convert_stablehlo(std::string_view bytes);
/// The elements of a constant that was set aside under this digest: see constants.h.
std::string fetch_constant(std::string_view digest);
/// Names the release of jaxlib that does all this. It is empty under another framework.
std::string_view converter_version();

/// Whether the caller has stopped waiting for the compile that has this ticket, as it does after
/// Ctrl-C. A compile that has no ticket has the number 0, and is never abandoned.
bool is_abandoned(int64_t ticket);

}  // namespace hlod::pjrt
