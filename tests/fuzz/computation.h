// A random computation, held as pieces of HLO text so that it can be printed and shrunk.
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
  std::string op;  ///< For a constant, this includes its value.
  std::vector<int> operands;
  std::string attributes;
  std::string callees;              ///< The text of the computations on scalars that it names.
  std::vector<Computation> bodies;  ///< The other computations that it names.
  /// This is set if the line's users rely only on its elements being whole numbers of at most this
  /// magnitude. Shrinking can then replace it by a parameter, or by another line whose bound is no
  /// larger.
  std::optional<double> bound;
};

/// A computation. Lines that no result needs are not printed.
struct Computation {
  std::string name;
  std::vector<Line> lines;
  std::vector<int> results;  ///< The root is the only result, or else a tuple of them all.
  int replicas = 1, partitions = 1;

  /// Returns the text of a module that has this computation as its entry.
  std::string module() const;
};

/// Makes a computation as small as it can while its module still `fails`. It also shrinks the
/// bodies of loops and branches.
Computation shrink(Computation computation,
                   const std::function<bool(const std::string& module)>& fails);

}  // namespace hlod::fuzz
