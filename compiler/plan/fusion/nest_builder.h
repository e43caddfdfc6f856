#pragma once

#include <string>
#include <string_view>

#include "runtime/abi/nest.h"
#include "support/hash_index.h"

namespace hlod::plan {

/// The `buffer` of an address that only an index uses.
inline constexpr int kNoBuffer = -1;

/// Makes the nodes of a nest. Equal nodes and equal addresses are made once.
class NestBuilder {
 public:
  Nest& nest() { return nest_; }
  const Node& operator[](NodeId id) const { return nest_.nodes[id]; }
  ElementType type(NodeId id) const { return nest_.nodes[id].type; }

  NodeId bits(ElementType type, uint64_t bits);
  /// One element, as a literal holds it.
  NodeId literal(ElementType type, std::string_view bytes);
  NodeId load(ElementType type, const Address& address);
  /// The number that `address` stands for, as an s32 or an s64.
  NodeId index(ElementType type, Address address);
  NodeId accumulator(ElementType type, int number);

  /// An op on arithmetic types.
  NodeId apply(ScalarOp op, NodeId a, NodeId b = 0, NodeId c = 0);
  /// With a constant of x's type, given as bits, on the right.
  NodeId apply_with(ScalarOp op, NodeId x, uint64_t right) {
    return apply(op, x, bits(type(x), right));
  }
  /// HLO's convert, between any two types.
  NodeId convert(NodeId x, ElementType to);
  NodeId widen(NodeId x) { return convert(x, info(type(x)).arithmetic); }
  NodeId bitcast(NodeId x, ElementType to) { return type(x) == to ? x : copy(x, to); }
  /// A value that keeps x's bits, whatever then happens to the place that x is read from.
  NodeId copy(NodeId x, ElementType to) { return add({ScalarOp::bitcast, to, {x}}); }

  NodeId add(const Node& node);
  int address(const Address& address);

  /// Drops the nodes and addresses that nothing needs, and merges axes that run as one.
  Nest finish();

 private:
  Nest nest_;
  HashIndex nodes_, addresses_;
};

/// Bytes that are equal exactly when the nests are.
std::string fingerprint(const Nest& nest);

}  // namespace hlod::plan
