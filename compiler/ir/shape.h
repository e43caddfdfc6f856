#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/abi/array_type.h"

namespace hlod::hlo {

/// An array, a token, or a tuple of `members`. Shapes are logical: they have no layout.
/// They are interned, so two are equal exactly when their addresses are.
struct Shape : ArrayType {
  std::vector<const Shape*> members;

  bool is_tuple() const { return element == ElementType::tuple; }
  bool is_token() const { return element == ElementType::token; }
  bool is_array() const { return !is_tuple() && !is_token(); }
};

std::string to_string(const Shape& shape);

/// The arrays in a shape, depth first, without its tokens.
std::vector<const Shape*> leaves(const Shape* shape);

/// Owns shapes. Their addresses survive a move of the table.
class ShapeTable {
 public:
  const Shape* array(ElementType element, IntSpan dims);
  const Shape* scalar(ElementType element) { return array(element, {}); }
  const Shape* token() { return scalar(ElementType::token); }
  const Shape* tuple(std::vector<const Shape*> members);

 private:
  /// Finds a shape without building one.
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
