// Builds a nest node by node, as LLVM's IRBuilder builds a function.
#pragma once

#include <string>
#include <string_view>

#include "runtime/abi/nest.h"
#include "support/hash_index.h"

namespace hlod::plan {

/// The `buffer` of an address that only an `index` node uses, and which so refers to no memory.
inline constexpr int kNoBuffer = -1;

/// Equal nodes and equal addresses are made only once.
class NestBuilder {
 public:
  Nest& nest() { return nest_; }
  const Node& operator[](NodeId id) const { return nest_.nodes[id]; }
  ElementType type(NodeId id) const { return nest_.nodes[id].type; }

  NodeId bits(ElementType type, uint64_t bits);
  /// A constant, from the bytes of one element of a literal.
  NodeId literal(ElementType type, std::string_view bytes);
  NodeId load(ElementType type, const Address& address);
  /// The number that `address` stands for, as an s32 or an s64.
  NodeId index(ElementType type, Address address);
  NodeId accumulator(ElementType type, int number);

  /// Applies an op to values whose types are their own TypeInfo::arithmetic.
  NodeId apply(ScalarOp op, NodeId a, NodeId b = 0, NodeId c = 0);
  /// Applies an op to x and a constant of x's type, which is given as bits.
  NodeId apply_with(ScalarOp op, NodeId x, uint64_t right) {
    return apply(op, x, bits(type(x), right));
  }
  /// HLO's convert, between any two types.
  NodeId convert(NodeId x, ElementType to);
  NodeId widen(NodeId x) { return convert(x, info(type(x)).arithmetic); }
  NodeId bitcast(NodeId x, ElementType to) { return type(x) == to ? x : copy(x, to); }
  /// A value that keeps x's bits even if the memory that x was read from is then overwritten.
  NodeId copy(NodeId x, ElementType to) { return add({ScalarOp::bitcast, to, {x}}); }

  NodeId add(const Node& node);
  int address(const Address& address);

  /// Drops the nodes and addresses that nothing needs, and merges neighbouring axes that every
  /// address walks as one.
  Nest finish();

 private:
  Nest nest_;
  HashIndex nodes_, addresses_;
};

/// Bytes that are equal exactly when the nests are.
std::string fingerprint(const Nest& nest);

}  // namespace hlod::plan
