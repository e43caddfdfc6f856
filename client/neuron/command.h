// The command line of AWS's neuronx-cc, which hloc and the daemon's POST /compile both take.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "proto/options.h"

namespace hlod::neuron {

struct NeuronCommand {
  std::vector<std::string> inputs;
  std::string output = "file.neff";
  std::string logfile;  ///< Empty for none.
  Target target;
  Level level = kDefaultLevel;
  /// The flags that hlod does not interpret, each as "--name" or "--name=value".
  std::vector<std::string> flags;
};

/// Parses the arguments after the program's name. Relative paths start at `directory`.
///
/// An argument-parsing library cannot do this, because most flags are unknown, and may or may not
/// take a value. The word after such a flag is its value, unless it is a file and there is no other
/// input.
NeuronCommand parse_neuron_command(std::span<const std::string> words,
                                   const std::filesystem::path& directory = {});

}  // namespace hlod::neuron
