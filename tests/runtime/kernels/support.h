#pragma once

#include <fmt/format.h>

#include <functional>
#include <random>

#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {

/// Gives the element at a row-major position.
using Draw = std::function<double(std::mt19937_64& random, int64_t position)>;

inline Draw whole_numbers(int64_t lowest, int64_t highest) {
  return [=](std::mt19937_64& random, int64_t) {
    return static_cast<double>(std::uniform_int_distribution<int64_t>(lowest, highest)(random));
  };
}

inline double normal_numbers(std::mt19937_64& random, int64_t) {
  return std::normal_distribution<double>()(random);
}

inline Array drawn(ElementType type, const Ints& dims, const Draw& draw, uint64_t seed = 0) {
  std::mt19937_64 random(seed);
  Array array = reference::zeros({type, dims});
  for (int64_t i = 0; i < product(dims); ++i) {
    const double real = draw(random, i), imag = is_complex(type) ? draw(random, i) : 0;
    array.set(i, is_integer(type) ? reference::wrapped(type, static_cast<int64_t>(real))
                                  : reference::rounded(type, reference::Complex(real, imag)));
  }
  return array;
}

/// Returns a module that applies one op to parameters named a, b, c and so on.
inline std::string module_of(std::string_view callees, const Arrays& inputs,
                             std::string_view root) {
  std::string text = fmt::format("HloModule m {} ENTRY e {{", callees);
  for (size_t i = 0; i < inputs.size(); ++i) {
    text += fmt::format(" {:c} = {} parameter({})", static_cast<char>('a' + i),
                        to_string(inputs[i].type), i);
  }
  return fmt::format("{} r = {} }}", text, root);
}

/// A library kernel is the same at every level, so this runs only `eager`.
inline Arrays run_eagerly(std::string_view module, const Arrays& inputs) {
  compiler::Options options;
  options.level = Level::eager;
  return run(compile(module, options), inputs);
}

inline std::string error_of(std::string_view module, const Arrays& inputs) {
  return difference(run_eagerly(module, inputs), reference_results(module, inputs));
}

}  // namespace hlod::testing
