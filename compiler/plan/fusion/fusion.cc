// Fusion sweeps backwards, so it meets a value's users before the value. A group runs at the
// position of its root. A value can join only the first group that uses it, so all its other users
// run later, and no choice can create a cycle.

#include "compiler/plan/fusion/fusion.h"

#include <algorithm>
#include <array>
#include <limits>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/running_window.h"
#include "compiler/plan/code_size.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/op_class.h"
#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

using hlo::Attr;
using hlo::Id;
using hlo::Instruction;
using hlo::Op;

/// The limit on a group, as code_size.h counts. It bounds the time that one kernel takes to
/// compile, and the depth to which its builder recurses. A group may grow to twice this rather than
/// put a value of kHugeBytes in memory.
constexpr int kLargestGroup = 600;
constexpr int64_t kHugeBytes = int64_t{64} << 20;
/// Everything that a group reads from memory must exist at once. That is limited to this many times
/// its largest value, or to this many bytes, so a sum of a thousand arrays takes them a few at a
/// time.
constexpr double kMostHeldArrays = 12, kNegligibleBytes = 1 << 20;
/// The largest tree of views and arithmetic that is computed more than once.
constexpr int kLargestRepeated = 12;
constexpr int kMostRepeatedArithmetic = 4;
/// A value is vast if it is this large, and is computed from this many times less, as a table of
/// all pairs is. It might not fit in memory. So unless a pipeline can take it a row at a time, each
/// user computes it again, even with costly ops and from a larger tree.
constexpr int64_t kVastBytes = int64_t{1} << 30, kVastExpansion = 64;
constexpr int kLargestVastRepeated = 64;
/// A value that leaves the L2 cache takes longer to store and load than this many ops, of which two
/// may be costly, take to compute.
constexpr int64_t kSmallestRecomputed = 512 << 10;
constexpr int kMostRecomputedOps = 12;
/// A row must be this long before it pays to compute a value once per row, rather than in vectors.
constexpr int64_t kShortestRow = 16;
constexpr Id kNever = std::numeric_limits<Id>::max();

/// How a nest's points map to the elements of a value. Each case is worse for fusion than the one
/// before, since a fused value is computed as often as it is read.
enum class Reuse {
  identity,  ///< Point i reads element i.
  once,      ///< No element is read twice.
  per_row,   ///< Each element is read throughout an inner loop, and can be computed outside it.
  repeated,
};

struct Path {
  Reuse reuse = Reuse::identity;
  Id view = hlo::kNone;     ///< The last view on the path, which tells mappings apart.
  bool by_columns = false;  ///< The nest's inner loop does not run along the rows.
  bool operator==(const Path&) const = default;
};

/// A summary of a value's users, which is all that fusion needs in order to decide on the value.
struct Demand {
  int group = -1;  ///< The first to run of the groups that use it.
  Path path;       ///< How that group reads it.
  bool in_later_groups = false;
  Id first_in_memory = kNever;  ///< The first user that takes it from memory.
  int last_group = group;
  /// At most two groups use it, and in both point i reads element i.
  bool is_simple = path.reuse == Reuse::identity;

  /// Groups are numbered as they are made, so a higher one runs earlier.
  void add(const Demand& other) {
    first_in_memory = std::min(first_in_memory, other.first_in_memory);
    if (other.group < 0) return;
    if (group < 0) last_group = other.last_group;
    const int first = std::max(group, other.group), last = std::min(last_group, other.last_group);
    const auto is_an_end = [&](int each) { return each < 0 || each == first || each == last; };
    is_simple = is_simple && other.is_simple && other.path.reuse == Reuse::identity &&
                std::ranges::all_of(std::array{group, last_group, other.group, other.last_group},
                                    is_an_end);
    last_group = last;
    in_later_groups |= other.in_later_groups || (group >= 0 && group != other.group);
    if (other.group > group) {
      group = other.group;
      path = other.path;
    } else if (other.group == group && other.path != path) {
      path.reuse = Reuse::repeated;
    }
  }
};

/// What it costs to compute a value again for each user.
struct RecomputeCost {
  bool is_cheap = false;
  int size = 0, arithmetic = 0, code_size = 0;
  int64_t bytes_read = 0;
};

bool is_costly(const Instruction& in) {
  const std::optional<ScalarOp> op = info(in.op).scalar;
  return op && (is_transcendental(*op) || *op == ScalarOp::divide || *op == ScalarOp::remainder ||
                *op == ScalarOp::sqrt || *op == ScalarOp::rsqrt);
}

int code_size_of(const Instruction& in) {
  if (in.op == Op::gather || in.op == Op::dynamic_slice) return kIndexCodeSize;
  if (in.op == Op::reduce_precision) return kRoundingCodeSize;
  const std::optional<ScalarOp> op = info(in.op).scalar;
  return op ? code_size(*op, in.shape->element) : 1;
}

/// Whether it reduces a vast array, in a way that no pipeline can take a row at a time.
bool reduces_vast_array(const hlo::Computation& code, const Instruction& in) {
  if (in.op != Op::reduce) return false;
  const hlo::Shape& input = *code[in.operands[0]].shape;
  return input.bytes() >= kVastBytes && (contains(in.attributes.list(Attr::dimensions), 0) ||
                                         input.bytes() / input.dims[0] > kLargestPipelinePart);
}

class Fuser {
 public:
  Fuser(const hlo::Computation& computation, FusionMode fusion_mode)
      : code_(computation),
        fuses_arithmetic_(fusion_mode == FusionMode::everything),
        recompute_(code_.size()),
        users_(code_.size()),
        updated_(code_.size()),
        mapped_(code_.size()),
        demands_(code_.size()),
        fusion_{
            {}, std::vector<int>(code_.size(), Fusion::kOutside), std::vector<bool>(code_.size())} {
  }

  Fusion run() && {
    for (Id id = 0; id < code_.size(); ++id) {
      for (const Id operand : code_[id].operands) ++users_[operand];
      repeats_vast_values_ |= fuses_arithmetic_ && reduces_vast_array(code_, code_[id]);
      if (code_[id].op == Op::dynamic_update_slice || code_[id].op == Op::scatter) {
        updated_[without_reshapes(code_, code_[id].operands[0])] = true;
      }
      if (code_[id].op == Op::conditional) {  // A branch may update any of its operands.
        for (const Id operand : code_[id].operands)
          updated_[without_reshapes(code_, operand)] = true;
      }
      if (!has(code_[id].op, hlo::elementwise)) continue;
      for (const Id operand : code_[id].operands) mapped_[without_reshapes(code_, operand)] = true;
    }
    for (Id id = 0; id < code_.size(); ++id) {
      recompute_[id] = recompute_cost(id);
      held_bytes_.push_back(bytes_held_for(id));
    }
    for (Id id = code_.size(); id-- > 0;) decide(id);
    std::ranges::reverse(fusion_.groups);
    for (int& group : fusion_.stored_by) {
      if (group >= 0) group = static_cast<int>(fusion_.groups.size()) - 1 - group;
    }
    return std::move(fusion_);
  }

 private:
  /// Whether this is a small piece of an array that is updated in place. If it were read later,
  /// inside another nest, the whole old array would have to be kept.
  bool must_be_read_early(Id id) const {
    const Instruction& in = code_[id];
    if (!has(in.op, hlo::view)) return false;
    const Id source = without_reshapes(code_, in.operands[0]);
    const bool is_moving_piece = in.op == Op::dynamic_slice || in.op == Op::gather;
    return (updated_[source] || (is_moving_piece && mapped_[source])) &&
           in.shape->elements() * 4 <= code_[source].shape->elements();
  }

  /// Views are cheap to recompute, and so is a little arithmetic whose result is much larger than
  /// its inputs.
  RecomputeCost recompute_cost(Id id) const {
    const Instruction& in = code_[id];
    const OpClass op_class = class_of(code_, id);
    if (op_class == OpClass::alias) return recompute_[in.operands[0]];
    const RecomputeCost from_memory{.bytes_read = in.shape->bytes()};
    if (op_class != OpClass::pointwise || must_be_read_early(id)) return from_memory;

    const bool computes = !has(in.op, hlo::view) && in.op != Op::iota;
    RecomputeCost total{true, 1, computes ? 1 : 0, code_size_of(in)};
    for (const Id operand : in.operands) {
      total.size += recompute_[operand].size;
      total.arithmetic += recompute_[operand].arithmetic;
      const bool is_load = !recompute_[operand].is_cheap && code_[operand].shape->elements() > 1;
      total.code_size += is_load ? kArrayCodeSize : recompute_[operand].code_size;
      total.bytes_read += recompute_[operand].bytes_read;
    }
    const int64_t bytes = in.shape->bytes();
    if (repeats_vast_values_ && bytes >= kVastBytes && total.bytes_read <= bytes / kVastExpansion &&
        total.size <= kLargestVastRepeated) {
      return total;
    }
    if (total.size > kLargestRepeated) return from_memory;
    if (!computes) return total;
    const bool expands = in.shape->elements() == 1 || total.bytes_read * 4 <= bytes;
    return fuses_arithmetic_ && expands && !is_costly(in) &&
                   total.arithmetic <= kMostRepeatedArithmetic
               ? total
               : from_memory;
  }

  /// Roughly the scratch memory that a group needs to have at hand in order to use this value.
  double bytes_held_for(Id id) const {
    const Instruction& in = code_[id];
    if (in.op == Op::parameter || in.op == Op::constant || in.shape->is_tuple()) return 0;
    const auto own = static_cast<double>(in.shape->bytes());
    const OpClass op_class = class_of(code_, id);
    if (op_class != OpClass::pointwise && op_class != OpClass::alias) return own;
    double most = 0;
    for (const Id operand : in.operands) most = std::max(most, held_bytes_[operand]);
    return std::min(most, own);
  }

  /// How much more a group holds if it computes this value, rather than reads it.
  double extra_bytes_held(Id id, int group) const {
    double extra = -held_bytes_[id];
    for (const Id operand : code_[id].operands) {
      if (demands_[operand].group != group) extra += held_bytes_[operand];
    }
    return extra;
  }

  void decide(Id id) {
    const Instruction& in = code_[id];
    switch (class_of(code_, id)) {
      case OpClass::given:
        if (in.op == Op::constant && in.shape->elements() == 1) {
          fusion_.stored_by[id] = Fusion::kInlined;
        }
        return;
      case OpClass::alias:
        fusion_.stored_by[id] = Fusion::kInlined;
        return demands_[in.operands[0]].add(demands_[id]);
      case OpClass::pointwise: return decide_pointwise(id);
      case OpClass::reduction: return start_reduction(id);
      case OpClass::placement: return start_placement(id);
      case OpClass::library:
      case OpClass::control: break;
    }
    for (size_t i = 0; i < in.operands.size(); ++i) need_in_memory(source_of(code_, in, i), id);
  }

  void decide_pointwise(Id id) {
    Demand demand = demands_[id];
    const bool in_memory = demand.first_in_memory != kNever;
    if (demand.group < 0 && !in_memory) return;  // A matrix product takes this view as strides.

    const bool shared = in_memory || demand.in_later_groups;
    const bool is_repeated = recompute_[id].is_cheap && !in_memory;
    if (is_repeated) {
      fusion_.stored_by[id] = Fusion::kInlined;
    } else if (shared && is_recomputed(id)) {
      fusion_.stored_by[id] = Fusion::kInlined;
      for (const int group : {demand.group, demand.last_group})
        sizes_[group] += code_size_of(code_[id]);
    } else if (!must_be_read_early(id) && can_join(id, demand, shared)) {
      sizes_[demand.group] += code_size_of(code_[id]) + (shared ? kArrayCodeSize : 0);
      fusion_.stored_by[id] = shared ? demand.group : Fusion::kInlined;
      if (shared) fusion_.groups[demand.group].side_results.push_back(id);
      demand = {demand.group, demand.path};
    } else {
      demand = {start_group(id)};
      fusion_.stored_by[id] = demand.group;
    }
    if (!is_repeated) held_[demand.group] += extra_bytes_held(id, demand.group);
    fusion_.contracted[id] = fuses_arithmetic_ && code_[id].op == Op::multiply && users_[id] == 1 &&
                             fusion_.stored_by[id] == Fusion::kInlined;
    for (size_t i = 0; i < code_[id].operands.size(); ++i) {
      Demand passed = demand;
      passed.path = path_to_operand(id, i, demand.path);
      if (!is_repeated) sizes_[demand.group] += size_of_use(code_[id].operands[i], demand.group);
      use(code_[id].operands[i], passed);
    }
  }

  /// Whether the later of two groups should compute a value again, from values that it reads
  /// anyway. An activation's gradient then keeps only the activation's input, and none of its
  /// intermediates.
  bool is_recomputed(Id id) const {
    const Demand& demand = demands_[id];
    if (!fuses_arithmetic_ || !demand.is_simple || demand.first_in_memory != kNever ||
        code_[id].shape->bytes() < kSmallestRecomputed || !has_room(demand.group, id) ||
        !has_room(demand.last_group, id)) {
      return false;
    }
    std::vector<Id> tree = {id};
    int costly = 0;
    for (size_t next = 0; next < tree.size(); ++next) {
      const Instruction& in = code_[tree[next]];
      costly += is_costly(in);
      if (!has(in.op, hlo::elementwise) || costly > 2 || tree.size() > kMostRecomputedOps)
        return false;
      for (const Id operand : in.operands) {
        const bool is_at_hand = (recompute_[operand].is_cheap &&
                                 recompute_[operand].bytes_read * 4 <= in.shape->bytes()) ||
                                demands_[operand].last_group == demand.last_group;
        if (!is_at_hand && std::ranges::count(tree, operand) == 0) tree.push_back(operand);
      }
    }
    return true;
  }

  /// The code that a group gains by using a value, not counting a decision to fuse it.
  int size_of_use(Id id, int group) const {
    const OpClass op_class = class_of(code_, id);
    const bool is_new_array = op_class != OpClass::pointwise && op_class != OpClass::alias &&
                              code_[id].op != Op::constant && demands_[id].group != group;
    return is_new_array ? kArrayCodeSize : recompute_[id].code_size;
  }

  bool has_room(int group, Id id) const {
    const int64_t bytes = code_[id].shape->bytes();
    if (sizes_[group] >= kLargestGroup * (bytes < kHugeBytes ? 1 : 2)) return false;
    const double extra = extra_bytes_held(id, group);
    const auto own = static_cast<double>(bytes);
    // To store a value that is much larger than what it is made from would save nothing.
    return extra <= 0 || held_bytes_[id] * 4 < own ||
           held_[group] + extra <= std::max(kMostHeldArrays * own, kNegligibleBytes);
  }

  bool can_join(Id id, const Demand& demand, bool shared) const {
    if (!fuses_arithmetic_ || demand.group < 0 || !has_room(demand.group, id)) return false;
    if (!shared) return demand.path.reuse != Reuse::repeated;
    // A value that is stored must be computed at every point, exactly once.
    return demand.path.reuse == Reuse::identity &&
           points_[demand.group] == code_[id].shape->elements() &&
           fusion_.groups[demand.group].root < demand.first_in_memory;
  }

  Path path_to_operand(Id id, size_t operand, Path path) const {
    const Instruction& in = code_[id];
    if (!has(in.op, hlo::view)) return path;
    // The dimensions of the result that the operand does not vary along.
    Ints spread;
    if (in.op == Op::broadcast) {
      spread = other_dims(in.shape->rank(), in.attributes.list(Attr::dimensions));
      if (product(picked(in.shape->dims, spread)) * code_[in.operands[0]].shape->elements() !=
          in.shape->elements()) {
        return {Reuse::repeated, id};
      }
    } else if (in.op == Op::gather) {
      if (operand == 0) return {Reuse::repeated, id};
      spread = in.attributes.list(Attr::window_dims);
      // Each component of an index vector is read separately.
      if (in.attributes.list(Attr::index_map).size() > 1) return {Reuse::repeated, id};
    }
    const int64_t copies = product(picked(in.shape->dims, spread));
    // Element i of such a gather reads index i, as an elementwise op would.
    if (copies == 1 && in.op == Op::gather) return path;
    if (copies == 1) return {std::max(path.reuse, Reuse::once), id};
    const bool along_rows = spread.front() == in.shape->rank() - std::ssize(spread) &&
                            copies >= kShortestRow && path.reuse == Reuse::identity &&
                            !path.by_columns;
    return {along_rows ? Reuse::per_row : Reuse::repeated, id};
  }

  void start_reduction(Id id) {
    const Instruction& in = code_[id];
    const int group = start_group(id);
    points_[group] = in.op == Op::reduce ? code_[in.operands[0]].shape->elements() : 0;
    Path path{Reuse::repeated, id};
    if (in.op == Op::reduce) {
      const Ints& reduced = in.attributes.list(Attr::dimensions);
      path = {.by_columns = !contains(reduced, code_[in.operands[0]].shape->rank() - 1)};
    }
    if (hlo::as_running_window(in)) path = {Reuse::once, id};
    for (const Id operand : in.operands) use(operand, {group, path});
  }

  void start_placement(Id id) {
    const Instruction& in = code_[id];
    if (in.op == Op::concatenate) {
      const int64_t dim = in.attributes.number(Attr::dimensions);
      int64_t start = in.shape->dims[dim];
      for (int i = static_cast<int>(in.operands.size()); i-- > 0;) {
        start -= code_[in.operands[i]].shape->dims[dim];
        place(id, i, {});
        fusion_.groups.back().start = start;
      }
    } else if (in.op == Op::pad) {
      place(id, 0, {});
      place(id, 1, {});
    } else {
      // An update that is computed from the old array must be complete before that array is
      // overwritten.
      const bool alone = users_[in.operands[0]] == 1;
      const int group = place(id, 1, alone ? Path{} : Path{Reuse::repeated, id});
      for (const Id start : std::span(in.operands).subspan(2)) use(start, {group});
      need_in_memory(in.operands[0], id);
    }
  }

  int place(Id root, int operand, Path path) {
    const int group = start_group(root, operand);
    const Id value = code_[root].operands[operand];
    if (code_[root].op != Op::pad || operand == 0) points_[group] = code_[value].shape->elements();
    use(value, {group, path});
    return group;
  }

  int start_group(Id root, int operand = 0) {
    fusion_.groups.push_back({root, operand});
    sizes_.push_back(1);
    held_.push_back(0);
    points_.push_back(code_[root].shape->elements());
    return static_cast<int>(fusion_.groups.size()) - 1;
  }

  void use(Id id, Demand demand) {
    // One element is the same by every path, and is computed outside all loops.
    if (code_[id].shape->elements() == 1) demand.path = {};
    demands_[id].add(demand);
  }

  void need_in_memory(Id id, Id user) { demands_[id].add({.first_in_memory = user}); }

  const hlo::Computation& code_;
  bool fuses_arithmetic_;
  bool repeats_vast_values_ = false;
  std::vector<RecomputeCost> recompute_;
  std::vector<double> held_bytes_;
  std::vector<int> users_;
  std::vector<bool> updated_;
  /// For each value, whether an elementwise op reads it, and so could overwrite it.
  std::vector<bool> mapped_;
  std::vector<Demand> demands_;
  Fusion fusion_;
  std::vector<int> sizes_;    ///< The code size of each group.
  std::vector<double> held_;  ///< The bytes of scratch memory that each group reads.
  Ints points_;               ///< How many elements a side result of each group must have.
};

}  // namespace

Fusion fuse(const hlo::Computation& computation, FusionMode fusion_mode) {
  return Fuser(computation, fusion_mode).run();
}

}  // namespace hlod::plan
