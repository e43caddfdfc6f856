#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "runtime/abi/array_type.h"
#include "sdk/pjrt/graph.h"

namespace hlod::pjrt::stablehlo {

/// The text "name = value, name = value". Each is taken once, so that none can be overlooked.
class Fields {
 public:
  explicit Fields(std::string_view text);

  // What is absent is empty, or zero.
  std::string_view take(std::string_view name);
  int64_t number(std::string_view name);
  /// From `array<i64: 1, 2>` or `[1, 2]`.
  Ints numbers(std::string_view name);
  /// The last word of `#dialect<kind WORD>`.
  std::string_view word(std::string_view name);
  /// What is inside `#dialect.kind<...>`.
  std::string_view inside(std::string_view name);

  /// Refuses if any is left.
  void finish() const;

 private:
  std::vector<std::pair<std::string_view, std::string_view>> left_;
};

/// From `dense<...> : tensor<...>`. If one element stands for all, the literal is that scalar.
hlo::Literal read_dense(std::string_view text);

/// Sets the attributes of `in`, whose opcode is set.
void set_attributes(Fields& fields, std::span<const Graph::Value> operands, hlo::Instruction& in);

}  // namespace hlod::pjrt::stablehlo
