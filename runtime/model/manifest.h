// A model is an executable whose fixed arguments are weights. Its manifest, a section of the .hlox
// file, gives the names that the cache leaves out of an executable. It is JSON:
//
//   {"version": 1,
//    "weights": [["embed.weight", "head.weight"], ["head.bias"]],
//    "inputs": ["tokens"],
//    "outputs": ["logits"]}
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hlod {

struct Manifest {
  /// For each fixed argument, the names of its tensor. A tied weight has several.
  std::vector<std::vector<std::string>> weights;
  /// What to call the other arguments, and the results. These are only for people, and optional.
  std::vector<std::string> inputs, outputs;
};

/// Refuses a manifest of a later version, and one that does not name `fixed` weights.
Manifest read_manifest(std::string_view text, size_t fixed);

}  // namespace hlod
