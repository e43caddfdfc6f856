#include "compiler/ir/canonical.h"

#include <unordered_map>
#include <utility>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/order.h"
#include "support/sha256.h"

namespace hlod::hlo {
namespace {

void order_literals(Module& module) {
  std::vector<Literal> literals;
  std::unordered_map<std::string_view, LiteralId> by_content;
  std::vector<LiteralId> places(module.literals.size(), kNone);
  for (Computation& computation : module.computations) {
    for (Instruction& instruction : computation.instructions) {
      if (instruction.op != Op::constant) continue;
      const int64_t old = instruction.attributes.number(Attr::literal);
      if (places[old] == kNone) {
        literals.push_back(std::move(module.literals[old]));
        const auto [entry, is_new] = by_content.emplace(literals.back(), literals.size() - 1);
        if (!is_new) literals.pop_back();
        places[old] = entry->second;
      }
      instruction.attributes.set(Attr::literal, {places[old]});
    }
  }
  module.literals = std::move(literals);
}

/// Encodes a graph for hashing, as variable-length integers. Every list is preceded by its length,
/// so two different graphs never have the same encoding.
class GraphEncoder {
 public:
  void add(const Computation& computation) {
    add(computation.size());
    add(computation.root);
    for (const Instruction& instruction : computation.instructions) {
      add(static_cast<int>(instruction.op));
      add(instruction.shape);
      add_list(instruction.operands);
      add_list(instruction.calls);
      add(instruction.attributes.entries().size());
      for (const auto& [attr, values] : instruction.attributes.entries()) {
        add(static_cast<int>(attr));
        add_list(values);
      }
    }
  }

  const std::string& bytes() const { return bytes_; }

 private:
  void add(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_.push_back(static_cast<char>(number | 0x80));
    bytes_.push_back(static_cast<char>(number));
  }

  /// A shape is encoded in full where it first appears, and by its number after that.
  void add(const Shape* shape) {
    const auto [entry, is_new] = shapes_.try_emplace(shape, shapes_.size());
    add(entry->second);
    if (!is_new) return;
    add(static_cast<int>(shape->element));
    add_list(shape->dims);
    add_list(shape->members);
  }

  template <class T>
  void add_list(const std::vector<T>& items) {
    add(items.size());
    for (const T& item : items) add(item);
  }

  std::string bytes_;
  std::unordered_map<const Shape*, size_t> shapes_;
};

}  // namespace

void canonicalize(Module& module) {
  const std::vector<Ids> effects = find_effects(module);
  for (size_t i = 0; i < effects.size(); ++i) {
    Computation& computation = module.computations[i];
    Ids seeds = computation.parameters;
    seeds.insert(seeds.end(), effects[i].begin(), effects[i].end());
    seeds.push_back(computation.root);
    order_instructions(module, computation, seeds);
  }
  order_computations(module, static_cast<ComputationId>(module.computations.size()) - 1);
  order_literals(module);
}

std::string canonical_digest(const Module& module) {
  GraphEncoder graph;
  for (const Computation& computation : module.computations) graph.add(computation);
  Sha256 hash;
  hash.field("graph", graph.bytes());
  for (const Literal& literal : module.literals) hash.field("literal", literal);
  return hash.hex();
}

}  // namespace hlod::hlo
