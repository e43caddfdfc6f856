#include "compiler/ir/shape.h"

#include <algorithm>
#include <utility>

namespace hlod::hlo {
namespace {

void collect_leaves(const Shape* shape, std::vector<const Shape*>& arrays) {
  if (shape->is_array()) arrays.push_back(shape);
  for (const Shape* member : shape->members) collect_leaves(member, arrays);
}

}  // namespace

std::string to_string(const Shape& shape) {
  if (!shape.is_tuple()) return hlod::to_string(static_cast<const ArrayType&>(shape));
  std::string text = "(";
  for (const Shape* member : shape.members) {
    if (text.size() > 1) text += ", ";
    text += to_string(*member);
  }
  return text + ")";
}

std::vector<const Shape*> leaves(const Shape* shape) {
  std::vector<const Shape*> arrays;
  collect_leaves(shape, arrays);
  return arrays;
}

const Shape* ShapeTable::array(ElementType element, IntSpan dims) {
  if (const auto known = shapes_.find(Key(element, dims)); known != shapes_.end()) return &*known;
  return &*shapes_.insert(Shape{{element, Ints(dims.begin(), dims.end())}, {}}).first;
}

const Shape* ShapeTable::tuple(std::vector<const Shape*> members) {
  return &*shapes_.insert(Shape{{ElementType::tuple, {}}, std::move(members)}).first;
}

size_t ShapeTable::Hash::operator()(const Key& shape) const {
  auto hash = static_cast<uint64_t>(shape.element);
  const auto mix = [&](uint64_t word) { hash = (hash ^ (hash >> 29)) * 0x9e3779b97f4a7c15 + word; };
  for (const int64_t size : shape.dims) mix(size);
  for (const Shape* member : shape.members) mix(reinterpret_cast<uintptr_t>(member));
  return hash;
}

bool ShapeTable::Equal::operator()(const Key& a, const Key& b) const {
  return a.element == b.element && std::ranges::equal(a.dims, b.dims) &&
         std::ranges::equal(a.members, b.members);
}

}  // namespace hlod::hlo
