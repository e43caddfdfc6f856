#pragma once

#include <functional>
#include <string>
#include <vector>

namespace hlod::cuda {

/// NVIDIA's ptxas. The compiler starts no program itself, so whoever calls it provides this. A
/// compile makes all its calls on the thread that started it.
class Assembler {
 public:
  using OnCubin = std::function<void(size_t index, std::string cubin)>;

  virtual ~Assembler() = default;

  /// What ptxas says of itself, which is part of the key. It is empty if there is no ptxas.
  virtual const std::string& version() = 0;

  /// Gives `on_cubin` the machine code of each text, as they come. The costliest should be first.
  virtual void assemble(std::vector<std::string> ptx, int architecture,
                        const OnCubin& on_cubin) = 0;
};

/// Empty for a null assembler too.
inline std::string version_of(Assembler* assembler) {
  return assembler ? assembler->version() : "";
}

}  // namespace hlod::cuda
