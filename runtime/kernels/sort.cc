// The sort kernel. It finds the permutation that sorts each row, and applies that to every array.
// Most comparators just compare keys that are computed from each side. For those, the keys are
// computed once and radix-sorted. Any other comparator is interpreted inside a merge sort.

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/cpu/memory.h"
#include "runtime/kernels/interpreter/function.h"
#include "runtime/kernels/library.h"

namespace hlod {
namespace {

constexpr int64_t kLanes = 256;

struct SortKey {
  NodeId node;
  bool descending;
};

/// Recognises a comparator of the form `key(left) < key(right)`, its reverse, or a chain of those
/// in which each breaks the ties of the one before. It returns no keys for any other comparator.
/// The even-numbered arguments are those of the left element.
std::vector<SortKey> find_keys(const Function& less) {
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

  std::vector<SortKey> keys;
  for (NodeId rest = less.result(0);;) {
    const bool is_last = nodes[rest].op != ScalarOp::bit_or;
    const Node& before = nodes[is_last ? rest : nodes[rest].inputs[0]];
    const auto [low, high, unused] = before.inputs;
    if (before.op != ScalarOp::less || form[low] != form[high] ||
        sides[low] * sides[high] != kLeft * kRight) {
      return {};
    }
    keys.push_back({low, sides[low] == kRight});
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

/// Maps elements to unsigned numbers with the same order. NaNs, which `<` cannot place, go at the
/// ends.
template <class Bits>
void rank(const void* elements, const TypeInfo& type, bool descending, std::span<uint64_t> ranks) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  const bool floating = type.kind == TypeKind::floating;
  const Bits least_normal = floating ? Bits{1} << type.mantissa_bits : 0;
  const Bits flips = (type.kind == TypeKind::signed_int ? kSign : 0) ^ (descending ? ~Bits{0} : 0);
  for (size_t i = 0; i < ranks.size(); ++i) {
    Bits bits = static_cast<const Bits*>(elements)[i];
    if (floating) {
      Bits magnitude = bits & (kSign - 1);
      if (magnitude < least_normal) magnitude = 0;  // Zeros and denormals are all equal.
      bits = bits & kSign ? kSign - magnitude : kSign + magnitude;
    }
    ranks[i] = static_cast<Bits>(bits ^ flips);
  }
}

/// This sort is stable. `spare` is scratch space as long as `order`.
void sort_by_rank(Ints& order, Ints& spare, const std::vector<uint64_t>& ranks) {
  if (order.size() < 64) {
    for (size_t i = 1; i < order.size(); ++i) {
      const int64_t moving = order[i];
      size_t to = i;
      for (; to > 0 && ranks[moving] < ranks[order[to - 1]]; --to) order[to] = order[to - 1];
      order[to] = moving;
    }
    return;
  }
  uint64_t differing = 0;
  for (const uint64_t rank : ranks) differing |= rank ^ ranks[0];
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 255) == 0) continue;
    int64_t starts[256] = {};
    for (const uint64_t rank : ranks) ++starts[rank >> shift & 255];
    std::exclusive_scan(starts, starts + 256, starts, int64_t{0});
    for (const int64_t i : order) spare[starts[ranks[i] >> shift & 255]++] = i;
    order.swap(spare);
  }
}

/// A unit of work is a row.
class Sort final : public Kernel {
 public:
  Sort(const proto::Sort& spec, Isa isa)
      : length_(spec.length()),
        inner_(spec.inner()),
        less_(decode(spec.less().body()), isa),
        keys_(find_keys(less_)) {
    for (const uint32_t number : spec.types()) {
      const std::optional<ElementType> type = type_numbered(number);
      if (!type || info(*type).kind == TypeKind::structure) {
        refuse("the executable is damaged: {} is no element type", number);
      }
      moves_.push_back(&moves_of_size(byte_size(*type)));
    }
    const int64_t cycles_each = keys_.empty() ? 1000 : 50 * std::ssize(keys_);
    cycles_ = checked_product("a sort", {spec.outer(), inner_, length_, cycles_each});
    units_ = spec.outer() * inner_;
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    Registers registers(less_.program(), kLanes);
    std::vector<Memory> rows;
    for (const Moves* moves : moves_) rows.push_back(allocate(length_ * moves->bytes));
    Ints order(length_), spare(length_);
    std::vector<uint64_t> ranks(length_);
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t start = unit / inner_ * length_ * inner_ + unit % inner_;
      for (size_t i = 0; i < rows.size(); ++i) {
        moves_[i]->read(rows[i].get(), moves_[i]->at(buffers[i], start), {1, length_, 0, inner_});
      }
      std::iota(order.begin(), order.end(), 0);
      if (keys_.empty()) sort_by_comparing(order, rows, registers);
      for (auto key = keys_.rbegin(); key != keys_.rend(); ++key) {
        find_ranks(*key, rows, registers, ranks);
        sort_by_rank(order, spare, ranks);
      }
      for (size_t i = 0; i < rows.size(); ++i) {
        permute(*moves_[i], rows[i].get(), order, moves_[i]->at(buffers[i], start), registers);
      }
    }
  }

 private:
  void point_at(std::vector<void*>& arguments, const std::vector<Memory>& rows, int64_t left,
                int64_t right) const {
    for (size_t i = 0; i < rows.size(); ++i) {
      arguments[2 * i] = moves_[i]->at(rows[i].get(), left);
      arguments[2 * i + 1] = moves_[i]->at(rows[i].get(), right);
    }
  }

  void find_ranks(SortKey key, const std::vector<Memory>& rows, Registers& registers,
                  std::span<uint64_t> ranks) const {
    constexpr std::array kBySize = {rank<uint8_t>, rank<uint16_t>, rank<uint32_t>, rank<uint64_t>};
    const auto& line = less_.program()[key.node];
    const auto rank_lanes = kBySize[std::countr_zero<unsigned>(line.moves->bytes)];
    std::vector<void*> arguments(2 * rows.size());
    for (int64_t done = 0; done < length_; done += kLanes) {
      const int64_t count = std::min(length_ - done, kLanes);
      point_at(arguments, rows, done, done);
      less_.apply(registers, arguments.data(), count);
      rank_lanes(registers[key.node], info(line.node.type), key.descending,
                 ranks.subspan(done, count));
    }
  }

  void sort_by_comparing(Ints& order, const std::vector<Memory>& rows, Registers& registers) const {
    std::vector<void*> arguments(2 * rows.size());
    std::ranges::stable_sort(order, [&](int64_t left, int64_t right) {
      point_at(arguments, rows, left, right);
      less_.apply(registers, arguments.data(), 1);
      return *static_cast<const uint8_t*>(registers[less_.result(0)]) != 0;
    });
  }

  void permute(const Moves& moves, const void* row, const Ints& order, void* out,
               Registers& registers) const {
    for (int64_t done = 0; done < length_; done += kLanes) {
      const int64_t count = std::min(length_ - done, kLanes);
      moves.gather(registers.spare(), row, &order[done], count);
      moves.write(moves.at(out, done * inner_), registers.spare(), {1, count, 0, inner_});
    }
  }

  int64_t length_, inner_;
  std::vector<const Moves*> moves_;
  Function less_;
  std::vector<SortKey> keys_;  ///< The most significant first.
};

}  // namespace

std::unique_ptr<Kernel> make_sort(const proto::Sort& spec, Isa isa) {
  return std::make_unique<Sort>(spec, isa);
}

}  // namespace hlod
