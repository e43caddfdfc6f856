// The fixed arguments of a bound executable, and the values that were prepared from them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/executable.h"
#include "runtime/exec/overlap.h"
#include "runtime/exec/program.h"

namespace hlod {

/// Runs `preparation` on its arguments, which are at `fixed` on its device. The results stay there.
std::vector<Result> prepare(const Executable& preparation, std::span<void* const> fixed,
                            Residence device);

/// It never changes, so many runs may read it at once.
class Binding {
 public:
  /// `fixed` has an argument for each of `positions`. It is copied only if `program` runs on
  /// another device than `arrays` says. `preparation` may be null.
  Binding(const Program& program, const Executable* preparation, std::span<const int> positions,
          std::span<const Argument> fixed, Residence arrays, std::shared_ptr<const void> owner);

  /// Returns the addresses of all the program's parameters, given those of the other arguments.
  std::vector<void*> complete(std::span<void* const> others) const;

  /// Whether a write to `extent` would change one of the caller's fixed arrays.
  bool overlaps(Extent extent) const;

 private:
  struct Interval {
    uintptr_t begin, end;
  };

  std::shared_ptr<const void> owner_;
  std::vector<Interval> borrowed_;  ///< By their beginnings. Each reaches as far as any before it.
  std::vector<Memory> copies_;
  std::vector<int> positions_;
  std::vector<void*> fixed_;
  std::vector<std::shared_ptr<const Memory>> prepared_;
};

}  // namespace hlod
