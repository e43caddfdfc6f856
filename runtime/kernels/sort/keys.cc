#include "runtime/kernels/sort/keys.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "runtime/kernels/math/widest_vectors.h"

namespace hlod::sorting {
namespace {

/// How the bits of a type become a signed integer of the same size and order. The same steps lead
/// back, since they keep a float's sign.
template <class Bits>
struct Ordering {
  static constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();

  Ordering(const TypeInfo& type, bool descending)
      : if_negative(is_float(type.type) ? kMagnitude : 0),
        flips((is_float(type.type) || is_signed(type.type) ? 0 : ~kMagnitude) ^ -Bits{descending}),
        least_normal(is_float(type.type) ? Bits{1} << type.mantissa_bits : 0) {}

  Bits mirror(Bits bits) const { return bits ^ (bits < 0 ? if_negative : 0); }
  /// Zeros and denormals are all equal. NaNs, which `<` cannot place, go at the ends.
  Bits rank(Bits bits) const {
    return ((bits & kMagnitude) < least_normal ? 0 : mirror(bits)) ^ flips;
  }
  Bits bits(Bits rank) const { return mirror(rank ^ flips); }

  Bits if_negative, flips, least_normal;
};

/// Calls `use` with the Ordering of a type that is no wider than a Word.
template <class Word, class Use>
void with_ordering(ElementType type, bool descending, const Use& use) {
  switch (byte_size(type)) {
    case 1: return use(Ordering<int8_t>(info(type), descending));
    case 2: return use(Ordering<int16_t>(info(type), descending));
    case 4: return use(Ordering<int32_t>(info(type), descending));
    default: return use(Ordering<Word>(info(type), descending));
  }
}

template <class From, class To, class Map>
void map_lanes(const From* from, To* to, int64_t count, Map map) {
  with_widest_vectors([=] {
    // These are copies, since a store through `to` might otherwise change the captures.
    const From* const in = from;
    To* const out = to;
    const int64_t lanes = count;
    const Map each = map;
#pragma omp simd
    for (int64_t i = 0; i < lanes; ++i) out[i] = each(in[i]);
  });
}

}  // namespace

Key::Key(const Function& less, NodeId node, bool descending)
    : less_(&less), nodes_(needed_by(less.body(), {}, {node})), descending_(descending) {}

int Key::bytes() const { return less_->program()[nodes_.back()].moves->bytes; }

template <class Word>
void Key::rank(std::span<const Array> arrays, int64_t first, int64_t count, Word* ranks) const {
  constexpr int64_t kLanes = 512;
  const LaneProgram& program = less_->program();
  Registers registers(program, kLanes);
  for (int64_t done = 0; done < count; done += kLanes) {
    const int64_t lanes = std::min(count - done, kLanes);
    for (const NodeId id : nodes_) {
      const Node& node = program[id].node;
      if (node.op == ScalarOp::load) {
        registers.bind(id, arrays[less_->argument_number(id) / 2].at(first + done));
      } else if (node.op == ScalarOp::bitcast) {
        registers.bind(id, registers[node.inputs[0]]);
      } else if (node.op != ScalarOp::constant || done == 0) {
        registers.compute(id, registers.claim(id), lanes);
      }
    }
    with_ordering<Word>(
        program[nodes_.back()].node.type, descending_, [&]<class Bits>(Ordering<Bits> ordering) {
          map_lanes(static_cast<const Bits*>(registers[nodes_.back()]), ranks + done, lanes,
                    [=](Bits bits) { return ordering.rank(bits); });
        });
  }
}

template <class Word>
void Key::guess_elements(const Word* ranks, int64_t count, ElementType type, void* elements) const {
  with_ordering<Word>(type, descending_, [&]<class Bits>(Ordering<Bits> ordering) {
    map_lanes(ranks, static_cast<Bits*>(elements), count,
              [=](Word rank) { return ordering.bits(static_cast<Bits>(rank)); });
  });
}

template void Key::rank(std::span<const Array>, int64_t, int64_t, int32_t*) const;
template void Key::rank(std::span<const Array>, int64_t, int64_t, int64_t*) const;
template void Key::guess_elements(const int32_t*, int64_t, ElementType, void*) const;
template void Key::guess_elements(const int64_t*, int64_t, ElementType, void*) const;

std::vector<Key> find_keys(const Function& less) {
  constexpr int kLeft = 1, kRight = 2;
  const std::vector<Node>& nodes = less.body().nodes;
  std::map<Node, NodeId> forms;
  std::vector<NodeId> form(nodes.size());  // Equal for nodes that differ only in their side.
  std::vector<int> sides(nodes.size());
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    Node node = nodes[id];
    if (const int argument = less.argument_number(id); argument >= 0) {
      node.value = argument / 2;
      sides[id] = argument % 2 == 0 ? kLeft : kRight;
    }
    for (int i = 0; i < arity(node.op); ++i) {
      sides[id] |= sides[node.inputs[i]];
      node.inputs[i] = form[node.inputs[i]];
    }
    form[id] = forms.emplace(node, id).first->second;
  }

  std::vector<Key> keys;
  for (NodeId rest = less.result(0);;) {
    const bool is_last = nodes[rest].op != ScalarOp::bit_or;
    const Node& before = nodes[is_last ? rest : nodes[rest].inputs[0]];
    const auto [low, high, unused] = before.inputs;
    if (before.op != ScalarOp::less || form[low] != form[high] ||
        sides[low] * sides[high] != kLeft * kRight) {
      return {};
    }
    keys.emplace_back(less, low, sides[low] == kRight);
    if (is_last) return keys;
    const Node& otherwise = nodes[nodes[rest].inputs[1]];
    const Node& tied = nodes[otherwise.inputs[0]];
    if (otherwise.op != ScalarOp::bit_and || tied.op != ScalarOp::equal ||
        !std::ranges::is_permutation(tied.used(), before.used())) {
      return {};
    }
    rest = otherwise.inputs[1];
  }
}

}  // namespace hlod::sorting
