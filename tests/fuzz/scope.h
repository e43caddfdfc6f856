// Builds random modules whose results are exact, so that any difference from the reference
// evaluator is a bug.
//
// A module is built by generators. Each one takes an earlier value, and adds a few instructions
// that use it. Every float holds a whole number that is small enough for its type, so no order of
// summation, fused multiply-add or wider intermediate changes it. Each value carries a bound on its
// magnitude, to keep that true. Only the sign of a zero may differ, and no generator lets that sign
// reach another value. The generators in generators/inexact.cc make other floats, but use them only
// as results of the module.
#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <limits>
#include <random>

#include "compiler/ir/dim_lists.h"
#include "tests/fuzz/computation.h"

namespace hlod::fuzz {

using enum ElementType;

/// This is the bound of an integer that may have wrapped around.
inline constexpr double kAny = std::numeric_limits<double>::infinity();
/// Rounding a sum to bf16 or f16 can raise its bound by this factor at most.
inline constexpr double kRoundedUp = 1.01;
/// Every element type can hold the whole numbers up to this bound.
inline constexpr double kSmall = 7;

struct Value : ArrayType {
  int id = 0;
  double bound = kAny;  ///< No element has a larger magnitude.
};
using Values = std::vector<Value>;

/// Returns the magnitude up to which a type holds every whole number. Integers have no limit,
/// because they wrap around alike in every implementation.
double exact_limit(ElementType type);
/// Returns the same limit for a sum that is held in f32 and rounded once. Rounding leaves a whole
/// number, but the sum must not overflow.
double wide_sum_limit(ElementType type);
inline bool is_inexact(ElementType type) { return is_float(type) || is_complex(type); }

std::string braced(IntSpan list);
std::string tuple_type(const Values& values);
std::vector<int> ids(const Values& values);

/// A module with a theme uses only a few generators, and so tests one part of the planner in depth.
/// Those with the theme `spmd` have several replicas.
enum Theme : uint8_t { no_theme = 0, views = 1, rows = 2, state = 4, spmd = 8 };

/// Makes the random choices for one module.
class Random {
 public:
  explicit Random(uint64_t seed);

  int64_t below(int64_t count) { return static_cast<int64_t>(engine_() % count); }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T among(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  Ints shuffled(Ints list);
  Ints subset(int count);  ///< Picks some of the numbers below `count`, in order.

  /// Makes the next choices those that `earlier` would make. Names stay distinct.
  void rewind_to(const Random& earlier) { engine_ = earlier.engine_; }

  ElementType element();  ///< Usually returns the same type, which the seed picks.
  ElementType any_element();
  Ints dims();
  int64_t most_elements() const { return most_elements_; }
  int replicas() const { return replicas_; }
  Theme theme() const { return theme_; }
  std::string new_name() { return "callee" + std::to_string(names_++); }

 private:
  enum class Size { tiny, hollow, ragged, prime, large, long_rows };

  std::mt19937_64 engine_;
  Theme theme_;
  Size size_;
  int64_t most_elements_;
  ElementType usual_element_;
  int replicas_;
  int names_ = 0;
};

/// A computation that is being built, with the values that later generators may use.
class Scope {
 public:
  explicit Scope(Random& rng) : rng(rng), computation{"main"} {}
  /// Begins a computation that this one calls. `alike` says whether all replicas call it equally
  /// often.
  Scope callee(bool alike = true);

  int add(Line line);
  Value add(const ArrayType& type, std::string op, const Values& operands, double bound,
            std::string attributes = "", std::string callees = "");
  /// Adds an instruction that returns a tuple like `elements`, and takes that apart.
  Values add_tuple(Values elements, std::string op, std::vector<int> operands,
                   std::string attributes = "", std::string callees = "");

  /// Lets later generators use a value, unless it is too large.
  void offer(Value value);
  /// Makes a value a result of the module. It does nothing outside the entry computation.
  void add_result(const Value& value);
  Value pick();
  /// Returns some value of this type: an available one, a view of one, or a new one.
  Value like(const ArrayType& type);
  Value fresh(const ArrayType& type);
  /// Makes integers near the range [0, size), some of them outside it.
  Value indices(const ArrayType& type, int64_t size);

  Value splat(const ArrayType& type, const std::string& number, double bound = kAny);
  Value splat(const ArrayType& type, int64_t number);
  Value iota(const ArrayType& type, int64_t dim);
  Value binary(std::string op, const Value& x, const Value& y, double bound = kAny);
  Value reshape(const Value& x, const Ints& dims);
  Value broadcast(const Value& x, const Ints& dims, const Ints& mapped);
  Value convert(Value x, ElementType to);
  /// Returns `x` if it is within `limit`, which is at least 1, or else a value made from it that
  /// is.
  Value fit(const Value& x, double limit);
  /// Returns `x` with every zero positive, for the ops that can tell the two zeros apart.
  Value without_negative_zeros(const Value& x);
  /// Makes the elements of `x` smaller, or its type wider, until a sum of `terms` of them is exact.
  Value summable(Value x, double terms);

  Random& rng;
  int depth = 0;  ///< This is 0 in the entry computation.
  /// This is true if all replicas run the computation equally often, which collectives need.
  bool in_lockstep = true;
  Computation computation;
  Values available;

 private:
  /// Lets shrinking put a parameter in the place of `x`, if its bound allows one.
  Value replaceable(Value x);
  Value cast(const Value& x, ElementType to, double bound);
};

/// A generator adds a few instructions that use `x`, and offers their result. It adds none if `x`
/// does not suit it.
struct Generator {
  void (*make)(Scope& s, Value x);
  int weight;
  int themes = no_theme;
};
std::span<const Generator> arithmetic_generators();
std::span<const Generator> indexing_generators();
std::span<const Generator> inexact_generators();
std::span<const Generator> combining_generators();
std::span<const Generator> product_generators();
std::span<const Generator> control_generators();
std::span<const Generator> collective_generators();

/// Runs one of `generators` on `x`, chosen at random by weight.
void run_generator(Scope& s, const Value& x, std::span<const Generator> generators);
/// Runs `count` generators that suit the module's theme, each on a value picked at random.
void run_generators(Scope& s, int64_t count);

/// A named computation on scalars.
struct Callee {
  std::string name, text;
};
Callee combiner(Random& rng, ElementType type, const std::string& op);
/// Combines (a, i) with (b, j). The lines of `body` define the results, c and k.
Callee pair_combiner(Random& rng, ElementType first, ElementType second, const std::string& body);

Computation generate(uint64_t seed);
/// The same module under random shardings, unless it has several replicas.
Computation generate_sharded(uint64_t seed);

}  // namespace hlod::fuzz
