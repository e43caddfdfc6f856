#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace hlod::fuzz {

struct Computation;

/// One instruction, as pieces of text.
struct Line {
  std::string type;
  std::string op;  ///< A constant's includes its value.
  std::vector<int> operands;
  std::string attributes;
  std::string callees;              ///< The text of the computations on scalars that it names.
  std::vector<Computation> bodies;  ///< The other computations that it names.
  /// Is set if the line's users rely only on its elements being whole numbers up to this size.
  /// A parameter can then take its place, and so can another line whose bound is no larger.
  std::optional<double> bound;
};

/// A computation. Lines that no result needs are not printed.
struct Computation {
  std::string name;
  std::vector<Line> lines;
  std::vector<int> results;  ///< The root is the only one, or else a tuple of them all.
  int replicas = 1;

  /// The text of a module that has this computation as its entry.
  std::string module() const;
};

/// Cuts a computation down, inside its loops and branches too, for as long as its module `fails`.
Computation shrink(Computation computation,
                   const std::function<bool(const std::string& module)>& fails);

}  // namespace hlod::fuzz
