#pragma once

#include <string>

#include "runtime/abi/element_type.h"
#include "sdk/pjrt/module.h"

// jaxlib copies a constant many times as it converts a program. So hlod_jax/_constants.py sets the
// large ones aside, and leaves in the place of each a custom call that holds its digest. They come
// back only as the module is serialized for the daemon, which a hit never needs.
namespace hlod::pjrt {

/// Makes each such custom call a constant, which has no elements yet.
void declare_constants(hlo::Module& module);

/// Serializes the module with the elements of those constants. It uses the module up, so that no
/// more than two copies of the elements exist at any time.
std::string serialize_with_constants(hlo::Module module);

/// `bytes` has the elements as they lie in a dense array.
void set_elements(hlo::Literal& literal, ElementType type, std::string bytes);

}  // namespace hlod::pjrt
