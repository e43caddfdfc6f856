// The phase `products`, which decides how each dot and convolution is computed: by which kernel, in
// which type, and from which form of its factors. Whatever a factor needs, such as packing, is
// written as plain ops. So those move out of a loop, or into the preparation, like any others.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/options.h"

namespace hlod::products {

/// Takes an expanded module, whose dots and convolutions are canonical.
void arrange(hlo::Module& module, const compiler::Options& options);

}  // namespace hlod::products
