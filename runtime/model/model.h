// Binds a model's weights from its checkpoint, a safetensors file. See manifest.h.
#pragma once

#include <string>
#include <string_view>

#include "runtime/exec/executable.h"

namespace hlod {

/// Returns the executable's file with the sections that make it a model. `tensors` is empty, or a
/// safetensors file of the weights that are not to come from the checkpoint.
std::string write_model(const Executable& executable, std::string_view manifest,
                        std::string_view tensors);

/// Returns "a/b.safetensors" for "a/b.hlox".
std::string checkpoint_beside(std::string_view path);

/// Binds the fixed arguments of the model that was loaded from `path`. An empty `checkpoint` means
/// the one beside it. An executable that is no model is returned as it is.
///
/// The checkpoint is mapped into memory, and must not be written to while the result lasts.
Executable with_weights(Executable executable, const std::string& path,
                        const std::string& checkpoint);

}  // namespace hlod
