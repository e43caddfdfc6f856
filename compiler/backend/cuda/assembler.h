// How the back end reaches ptxas, NVIDIA's assembler, which turns PTX into a cubin of machine code.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace hlod::cuda {

/// The compiler starts no program itself, so its caller provides this. A compile makes all its
/// calls on the thread that started it.
class Assembler {
 public:
  using OnCubin = std::function<void(size_t index, std::string cubin)>;

  virtual ~Assembler() = default;

  /// What `ptxas --version` prints, which is part of the key. It is empty if there is no ptxas.
  virtual const std::string& version() = 0;

  /// Calls `on_cubin` with the machine code of each text, as they finish. The costliest text should
  /// come first.
  virtual void assemble(std::vector<std::string> ptx, int architecture,
                        const OnCubin& on_cubin) = 0;
};

/// The version is also empty for a null assembler.
inline std::string version_of(Assembler* assembler) {
  return assembler ? assembler->version() : "";
}

}  // namespace hlod::cuda
