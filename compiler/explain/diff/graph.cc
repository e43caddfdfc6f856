#include "compiler/explain/diff/graph.h"

#include <algorithm>
#include <optional>

#include "proto/hlox.h"
#include "proto/why_note.h"
#include "support/error.h"

namespace hlod::why {
namespace {

void require(bool is_sound) {
  if (!is_sound) refuse("the cache's note on a module is damaged, or from another release");
}

template <class List>
void require_column(const List& column, int nodes, int64_t limit) {
  require(column.size() == nodes &&
          std::ranges::all_of(column, [&](int64_t item) { return item >= 0 && item < limit; }));
}

Shape read_shape(const Outline::Shape& message) {
  const std::optional<ElementType> element = type_numbered(message.element());
  require(element.has_value());
  Shape shape{{*element, {message.dims().begin(), message.dims().end()}}};
  int64_t bytes = byte_size(*element) + 1;
  for (const int64_t size : shape.dims) {
    require(size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes));
  }
  shape.hash = hash_of(shape);
  return shape;
}

}  // namespace

Graph::Graph(const Note& note) {
  require(note.version() == kNoteVersion);
  require(outline_.ParseFromString(note.is_compressed() ? decompress_module(note.outline())
                                                        : note.outline()));
  for (const std::string& text : outline_.words()) words_.push_back({text, hash_of(text)});
  for (const Outline::Shape& shape : outline_.shapes()) shapes_.push_back(read_shape(shape));

  const int count = outline_.ops_size();
  require(outline_.root() < count && outline_.lines_size() == count);
  for (const auto* column :
       {&outline_.ops(), &outline_.details(), &outline_.names(), &outline_.files()}) {
    require_column(*column, count, std::ssize(words_));
  }
  require_column(outline_.results(), count, std::ssize(shapes_));
  require_column(outline_.arities(), count, INT32_MAX);
  read_nodes();

  placed_at_.assign(count, kNone);
  for (Id id = count - 1; id >= 0; --id) {
    if (outline_.files(id) != 0) placed_at_[id] = id;
    if (placed_at_[id] == kNone) continue;
    for (const Id operand : nodes_[id].operands) placed_at_[operand] = placed_at_[id];
  }
}

void Graph::read_nodes() {
  std::vector<std::optional<Role>> roles(words_.size());
  operands_.assign(outline_.operands().begin(), outline_.operands().end());
  std::span<Id> unread = operands_;
  nodes_.reserve(outline_.ops_size());
  for (Id id = 0; id < outline_.ops_size(); ++id) {
    require(outline_.arities(id) <= std::ssize(unread));
    const std::span<Id> operands = unread.first(outline_.arities(id));
    unread = unread.subspan(operands.size());
    for (Id& operand : operands) {
      require(operand > 0 && operand <= id);
      operand = id - operand;
    }
    const Word& op = words_[outline_.ops(id)];
    std::optional<Role>& role = roles[outline_.ops(id)];
    if (!role) role = role_of(op.text);

    Node node{op,
              shapes_[outline_.results(id)],
              words_[outline_.details(id)],
              operands,
              outline_.files(id) == 0 ? 0 : outline_.lines(id),
              *role};
    if (role == Role::argument) arguments_.push_back(id);
    if (role == Role::constant) node.constant = id;
    if (role == Role::adapter && operands.size() == 1) node.constant = nodes_[operands[0]].constant;
    nodes_.push_back(node);
  }
}

Place Graph::place(Id id) const { return own_place(placed_at_[id] == kNone ? id : placed_at_[id]); }

bool Graph::is_wired_like(const Graph& other) const {
  return root() == other.root() && operands_ == other.operands_ &&
         std::ranges::equal(nodes_, other.nodes_, [](const Node& a, const Node& b) {
           return a.op == b.op && a.operands.size() == b.operands.size();
         });
}

}  // namespace hlod::why
