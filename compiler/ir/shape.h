// Shapes, which are HLO's types.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/abi/array_type.h"

namespace hlod::hlo {

/// The type of a value: an array, a token, or a tuple of `members`. A shape has no layout. Shapes
/// are interned, so two are equal exactly when their addresses are.
struct Shape : ArrayType {
  std::vector<const Shape*> members;

  bool is_tuple() const { return element == ElementType::tuple; }
  bool is_token() const { return element == ElementType::token; }
  bool is_array() const { return !is_tuple() && !is_token(); }
};

std::string to_string(const Shape& shape);

/// Returns the arrays in a shape, depth first. Tokens are left out.
std::vector<const Shape*> leaves(const Shape* shape);

/// Interns and owns a module's shapes. Their addresses stay valid when the table is moved.
class ShapeTable {
 public:
  const Shape* array(ElementType element, IntSpan dims);
  const Shape* scalar(ElementType element) { return array(element, {}); }
  const Shape* token() { return scalar(ElementType::token); }
  const Shape* tuple(std::vector<const Shape*> members);

 private:
  /// A view of a shape's parts, by which the table can be searched without allocating.
  struct Key {
    ElementType element;
    IntSpan dims;
    std::span<const Shape* const> members;

    Key(ElementType element, IntSpan dims) : element(element), dims(dims) {}
    Key(const Shape& shape)  // NOLINT(google-explicit-constructor)
        : element(shape.element), dims(shape.dims), members(shape.members) {}
  };
  struct Hash {
    using is_transparent = void;
    size_t operator()(const Key& shape) const;
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Key& a, const Key& b) const;
  };
  std::unordered_set<Shape, Hash, Equal> shapes_;
};

}  // namespace hlod::hlo
