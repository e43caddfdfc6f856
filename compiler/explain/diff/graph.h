// The in-memory form of a stored Outline (see proto/why.proto), on which the comparison works.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/explain/diff/outline.h"

namespace hlod::why {

using hlo::Id;
using hlo::kNone;

/// An interned string. Strings and shapes are compared by their hashes, which are the same in every
/// graph.
struct Word {
  std::string_view text;
  uint64_t hash = 0;

  bool operator==(const Word& other) const { return hash == other.hash; }
};

struct Shape : ArrayType {
  uint64_t hash = 0;

  bool operator==(const Shape& other) const { return hash == other.hash; }
};

struct Place {
  std::string_view file;  ///< If this is empty, `line` is a line of the module's text.
  int line = 0;

  auto operator<=>(const Place&) const = default;
};

struct Node {
  const Word& op;
  const Shape& shape;
  const Word& detail;
  std::span<const Id> operands;
  int source_line;  ///< Zero if the node has no source location of its own.
  Role role;
  /// For a constant, or a broadcast, reshape or convert of one, this is the constant's id.
  /// Frameworks share such nodes by value, so they cannot be tracked from one version of a graph to
  /// the next.
  Id constant = kNone;

  bool computes() const { return role == Role::work || role == Role::adapter; }
};

/// A decoded Outline. Operands come before their users.
class Graph {
 public:
  /// Refuses a note that is damaged or of another version.
  explicit Graph(const Note& note);
  Graph(const Graph&) = delete;

  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }
  Id root() const { return static_cast<Id>(outline_.root()); }
  const std::vector<Id>& arguments() const { return arguments_; }

  std::string_view name(Id id) const { return words_[outline_.names(id)].text; }
  Place own_place(Id id) const { return {words_[outline_.files(id)].text, outline_.lines(id)}; }
  /// JAX gives parameters and constants no source location, so they take their first user's.
  Place place(Id id) const;

  bool is_wired_like(const Graph& other) const;

 private:
  void read_nodes();

  google::protobuf::Arena arena_;
  Outline& outline_ = *google::protobuf::Arena::CreateMessage<Outline>(&arena_);
  std::vector<Word> words_;
  std::vector<Shape> shapes_;
  std::vector<Id> operands_;
  std::vector<Node> nodes_;
  std::vector<Id> arguments_;
  std::vector<Id> placed_at_;  ///< For each node, the node whose source location it uses.
};

}  // namespace hlod::why
