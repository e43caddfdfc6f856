// Differences within one constant, or one op's attributes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/explain/diff/graph.h"

namespace hlod::why {

/// Returns a large constant's bytes from its digest, or "" if they are unknown. The function may be
/// null.
using LargeConstants = std::function<std::string_view(std::string_view digest)>;

/// Returns nothing unless the constant is one real number.
std::optional<double> scalar_value(const Node& constant);

/// The relative error with which a type holds a number.
double rounding(ElementType element);

struct ValueChange {
  std::string text;  ///< "was 0.001, now 0.00099"
  std::string was;
  std::string now;
};

/// Takes two constants of one shape.
ValueChange describe_change(const Node& was, const Node& now, const LargeConstants& earlier = {},
                            const LargeConstants& later = {});

struct AttributeChange {
  std::string key;
  std::string was;
  std::string now;
};

/// Takes two different texts from hlo::print_attributes().
AttributeChange first_change(std::string_view was, std::string_view now);

}  // namespace hlod::why
