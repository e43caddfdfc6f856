// The route POST /compile, which takes the command line of neuronx-cc. See docs/neuron.md.
#pragma once

#include "daemon/transport/routes.h"

namespace hlod::daemon {

/// Serves POST /compile?working_directory=DIR, whose body is the shell-quoted arguments. The daemon
/// itself reads and writes the files that they name, so only its own user may call this. The answer
/// is an empty 200, or a 400 in plain text. It throws only Forbidden and Unavailable.
HttpResponse compile_as_neuron(Service& service, HttpRequest& request);

}  // namespace hlod::daemon
