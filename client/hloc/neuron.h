// Lets hloc stand in for neuronx-cc. Both functions take the whole command line, including argv[0].
#pragma once

#include <span>
#include <string>

namespace hlod::hloc {

bool is_neuron_command(std::span<const std::string> arguments);

void compile_as_neuron(std::span<const std::string> arguments);

}  // namespace hlod::hloc
