// Finds attention that a framework has spelled as dot, scale, bias, mask, softmax and dot.
//
// Frameworks put transposes and reshapes between those ops. So each array is described by the order
// in which it holds some "axes": the dimensions of the softmax that are longer than 1, and the two
// kinds of features. A reshape does not change that order.

#include <array>
#include <cmath>
#include <map>

#include "compiler/attention/passes.h"
#include "compiler/ir/attention.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/legalize/matrices.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/fusion/scalar_lowering.h"
#include "compiler/plan/op_class.h"

namespace hlod::passes {
namespace {

using hlo::Attention;
using Axes = Ints;
/// The axes in each dimension of an array.
using Grouping = std::vector<Axes>;

/// Outside these sizes, plain products are as fast.
constexpr int64_t kFewestKeys = 32, kFewestFeatures = 8, kMostFeatures = 256;
/// The kernel reads features that are not contiguous slowly, which takes this many rows to repay.
constexpr int64_t kRowsToGather = 128;

Axes flattened(const Grouping& groups, IntSpan dims) {
  Axes axes;
  for (const int64_t d : dims) axes.insert(axes.end(), groups[d].begin(), groups[d].end());
  return axes;
}

struct FoundAttention {
  struct Array {
    Id id = hlo::kNone;
    Axes order;
  };

  std::array<Array, Attention::fill + 1> operands;
  Ints sizes;  ///< Of the axes.
  int64_t keys = 0, depth = 0, width = 0;
  Axes heads, rows, result;
  bool divides = false;     ///< The scale is a divisor.
  bool mask_hides = false;  ///< The mask is true where a key is hidden.
};

/// One factor of a dot.
struct Factor {
  Factor(const hlo::Computation& code, const Instruction& dot, int side)
      : id(dot.operands[side]),
        dims(code[id].shape->dims),
        batch(dot.attributes.list(side == 0 ? Attr::lhs_batch : Attr::rhs_batch)),
        summed(dot.attributes.list(side == 0 ? Attr::lhs_contracting : Attr::rhs_contracting)),
        free(other_dims(std::ssize(dims), joined({batch, summed}))) {}

  /// Its order, given the axes of its batch dimensions, of its free ones, and the summed axis.
  Axes order(std::span<const Axes> of_batch, std::span<const Axes> of_free, int64_t axis) const {
    Grouping groups(dims.size(), {axis});
    for (size_t i = 0; i < batch.size(); ++i) groups[batch[i]] = of_batch[i];
    for (size_t i = 0; i < free.size(); ++i) groups[free[i]] = of_free[i];
    return flattened(groups, counting(std::ssize(dims)));
  }

  Id id;
  Ints dims, batch, summed, free;
};

/// Matches backwards from the last dot.
class AttentionMatcher {
 public:
  AttentionMatcher(const hlo::Module& module, const hlo::Computation& code,
                   const std::vector<int>& users)
      : module_(module), code_(code), users_(users) {}

  std::optional<FoundAttention> match(const Instruction& dot, int side) && {
    Ids views;
    Id id = dot.operands[side];
    for (; users_[id] == 1 && passes_weights_on(code_[id]); id = code_[id].operands[0]) {
      views.push_back(id);
    }
    Axes order = counting(code_[id].shape->rank());
    std::erase_if(order, [&](int64_t axis) { return dims_of(id)[axis] == 1; });
    if (!softmax(id, order)) return std::nullopt;
    for (; !views.empty(); views.pop_back()) {
      const Instruction& view = code_[views.back()];
      if (view.op != Op::transpose) continue;
      if (!permute(order, dims_of(view.operands[0]), view.attributes.list(Attr::dimensions))) {
        return std::nullopt;
      }
    }
    if (!last_product(dot, side, order) || !is_worthwhile()) return std::nullopt;
    return std::move(found_);
  }

 private:
  const Ints& dims_of(Id id) const { return code_[id].shape->dims; }
  bool is(Id id, Op op, int users = 1) const {
    return id != hlo::kNone && code_[id].op == op && users_[id] == users &&
           code_[id].shape->element == ElementType::f32;
  }

  static bool is_wide_enough(ElementType type) {
    return type == ElementType::f32 || type == ElementType::bf16 || type == ElementType::f16;
  }
  static bool passes_weights_on(const Instruction& in) {
    return in.op == Op::reshape || in.op == Op::transpose ||
           (in.op == Op::convert && is_wide_enough(in.shape->element));
  }

  /// The scalar that an array is a broadcast of, if any.
  Id scalar_of(Id id) const {
    if (code_[id].op == Op::broadcast) id = code_[id].operands[0];
    return dims_of(id).empty() ? id : hlo::kNone;
  }
  /// NaN unless the array is a broadcast of a constant.
  double constant_of(Id id) const {
    const Id scalar = scalar_of(id);
    if (scalar == hlo::kNone || code_[scalar].op != Op::constant) return NAN;
    return plan::to_double(code_[scalar].shape->element, module_.literal(code_[scalar]));
  }

  std::optional<Grouping> grouped(const Axes& order, const Ints& dims) const {
    Grouping groups;
    auto next = order.begin();
    for (const int64_t size : dims) {
      Axes& group = groups.emplace_back();
      int64_t held = 1;
      for (; held < size; held *= found_.sizes[*next++]) group.push_back(*next);
      if (held != size) return std::nullopt;
    }
    return groups;
  }

  bool permute(Axes& order, const Ints& dims, const Ints& permutation) const {
    const std::optional<Grouping> groups = grouped(order, dims);
    if (groups) order = flattened(*groups, permutation);
    return groups.has_value();
  }

  /// Goes back through transposes and reshapes, of which the first has this many users and the
  /// others one. It stops at any that would split an axis.
  void skip_views(Id& id, Axes& order, int& users) const {
    for (; is(id, Op::reshape, users) || is(id, Op::transpose, users); users = 1) {
      const Instruction& view = code_[id];
      if (view.op == Op::transpose &&
          !permute(order, dims_of(id), inverse(view.attributes.list(Attr::dimensions)))) {
        return;
      }
      id = view.operands[0];
    }
  }

  /// The array that `id` is a view of, unless something else uses one of those views.
  Id sole_source(Id id) const {
    const Id source = plan::without_reshapes(code_, plan::as_strided(code_, id).source);
    for (; id != source; id = code_[id].operands[0]) {
      if (users_[id] != 1) return hlo::kNone;
    }
    return source;
  }

  /// Whether `id` reduces the keys of `x`, whose axes have this order.
  bool reduces(Id id, Op op, double initial, Id x, const Axes& order) const {
    if (!is(id, Op::reduce)) return false;
    const Instruction& in = code_[id];
    if (in.operands[0] != x || constant_of(in.operands[1]) != initial) return false;
    const std::optional<Grouping> groups = grouped(order, dims_of(x));
    return groups &&
           flattened(*groups, in.attributes.list(Attr::dimensions)) == Axes{found_.keys} &&
           plan::as_plain_op(module_.computations[in.calls[0]]) == op;
  }

  /// Whether the view gives each score the element for its row, from such a reduction.
  bool spreads(Id view, const Axes& order) const {
    const plan::StridedView found = plan::as_strided(code_, view);
    int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (found.strides[*axis] != (*axis == found_.keys ? 0 : stride)) return false;
      if (*axis != found_.keys) stride *= found_.sizes[*axis];
    }
    return found.offset == 0;
  }

  /// Matches a softmax of scores. Its result is `id`, whose dimensions become the axes.
  bool softmax(Id id, Axes order) {
    const bool divides = is(id, Op::divide);
    if (!divides && !is(id, Op::multiply)) return false;
    const Id powers = code_[id].operands[0], totals = code_[id].operands[1];
    if (!is(powers, Op::exponential, 2) || !is(code_[powers].operands[0], Op::subtract)) {
      return false;
    }
    Id total = sole_source(totals);
    if (!divides) {
      if (!is(total, Op::divide) || constant_of(code_[total].operands[0]) != 1) return false;
      total = plan::without_reshapes(code_, code_[total].operands[1]);
    }
    if (!is(total, Op::reduce)) return false;
    found_.keys = code_[total].attributes.number(Attr::dimensions);
    found_.sizes = dims_of(id);
    found_.depth = std::ssize(found_.sizes);
    found_.width = found_.depth + 1;
    found_.sizes.resize(found_.width + 1);
    if (!reduces(total, Op::add, 0, powers, order) || !spreads(totals, order)) return false;

    const Ids& shifted = code_[code_[powers].operands[0]].operands;
    Id scores = shifted[0];
    int users = 1;
    skip_views(scores, order, users);
    return reduces(sole_source(shifted[1]), Op::maximum, -HUGE_VAL, scores, order) &&
           spreads(shifted[1], order) &&
           masked_product(scores, order, Attention::mask, /*users=*/2);
  }

  /// Matches a dot, and then a scale, a bias and a mask, in that order. Each may be missing, and
  /// none comes after `last`. Nothing is recorded unless it matches.
  bool masked_product(Id id, Axes order, int last, int users = 1) {
    skip_views(id, order, users);
    const Instruction& in = code_[id];
    if (!is(id, in.op, users)) return false;
    if (in.op == Op::dot) return first_product(in, order);
    const auto takes = [&](Attention::Operand number, Id scores, Id operand) {
      if (last < number || operand == hlo::kNone || !masked_product(scores, order, number - 1)) {
        return false;
      }
      found_.operands[number] = {operand, order};
      return true;
    };
    const Ids& x = in.operands;
    for (const int side : {0, 1}) {
      if (in.op == Op::add && takes(Attention::bias, x[side], x[1 - side])) return true;
      if (in.op == Op::multiply && takes(Attention::scale, x[side], scalar_of(x[1 - side]))) {
        return true;
      }
      if (in.op == Op::select && dims_of(x[0]) == dims_of(id) &&
          scalar_of(x[2 - side]) != hlo::kNone && takes(Attention::mask, x[1 + side], x[0])) {
        found_.operands[Attention::fill].id = scalar_of(x[2 - side]);
        found_.mask_hides = side == 1;
        return true;
      }
    }
    found_.divides = in.op == Op::divide &&
                     std::isnormal(1 / static_cast<float>(constant_of(x[1]))) &&
                     std::isnormal(static_cast<float>(constant_of(x[1]))) &&
                     takes(Attention::scale, x[0], scalar_of(x[1]));
    return found_.divides;
  }

  bool first_product(const Instruction& dot, const Axes& order) {
    const Factor factors[] = {{code_, dot, 0}, {code_, dot, 1}};
    const std::optional<Grouping> groups = grouped(order, dot.shape->dims);
    if (!groups || factors[0].summed.size() != 1) return false;
    const int64_t batch = std::ssize(factors[0].batch), left = std::ssize(factors[0].free);
    const Ints free[] = {counting(left, batch),
                         counting(std::ssize(factors[1].free), batch + left)};
    const int keys = flattened(*groups, free[0]) == Axes{found_.keys} ? 0 : 1;
    if (flattened(*groups, free[keys]) != Axes{found_.keys}) return false;
    for (const int side : {0, 1}) {
      found_.operands[side == keys ? Attention::key : Attention::query] = {
          factors[side].id,
          factors[side].order(*groups, std::span(*groups).subspan(batch + side * left),
                              found_.depth)};
    }
    // The heads and the rows keep the order that they have in the queries.
    const Axes heads = flattened(*groups, counting(batch));
    for (const int64_t axis : found_.operands[Attention::query].order) {
      if (axis != found_.depth)
        (contains(heads, axis) ? found_.heads : found_.rows).push_back(axis);
    }
    found_.sizes[found_.depth] = factors[0].dims[factors[0].summed[0]];
    gathers_ = is_strided(factors[keys].id, factors[keys].summed[0]);
    return true;
  }

  bool last_product(const Instruction& dot, int side, const Axes& order) {
    const Factor weights(code_, dot, side), values(code_, dot, 1 - side);
    const std::optional<Grouping> groups = grouped(order, weights.dims);
    if (!groups || weights.summed.size() != 1 ||
        (*groups)[weights.summed[0]] != Axes{found_.keys} || values.free.size() != 1 ||
        !is_wide_enough(dot.shape->element)) {
      return false;
    }
    const Axes heads = flattened(*groups, weights.batch), rows = flattened(*groups, weights.free);
    if (!std::ranges::is_permutation(heads, found_.heads)) return false;
    Grouping of_batch;
    for (const int64_t d : weights.batch) of_batch.push_back((*groups)[d]);
    const Axes width = {found_.width};
    found_.operands[Attention::value] = {values.id,
                                         values.order(of_batch, {&width, 1}, found_.keys)};
    found_.sizes[found_.width] = values.dims[values.free[0]];
    found_.result = side == 0 ? joined({heads, rows, width}) : joined({heads, width, rows});
    gathers_ |= is_strided(values.id, values.free[0]);
    return true;
  }

  bool is_strided(Id id, int64_t dim) const {
    return plan::as_strided(code_, id).strides[dim] != 1;
  }

  bool is_worthwhile() const {
    const auto [fewest, most] = std::minmax(found_.sizes[found_.depth], found_.sizes[found_.width]);
    for (const int i : {Attention::query, Attention::key, Attention::value}) {
      if (!is_wide_enough(code_[found_.operands[i].id].shape->element)) return false;
    }
    return found_.sizes[found_.keys] >= kFewestKeys && fewest >= kFewestFeatures &&
           most <= kMostFeatures &&
           (!gathers_ || product(picked(found_.sizes, found_.rows)) >= kRowsToGather);
  }

  const hlo::Module& module_;
  const hlo::Computation& code_;
  const std::vector<int>& users_;
  FoundAttention found_;
  bool gathers_ = false;
};

/// Dead instructions do not count.
std::vector<int> count_users(const hlo::Computation& code) {
  std::vector<int> users(code.size());
  users[code.root] = 1;
  for (Id id = code.root; id >= 0; --id) {
    if (users[id] == 0) continue;
    for (const Id operand : code[id].operands) ++users[operand];
  }
  return users;
}

/// `given` has the operands that were found, in order.
Id call_attention(Builder& b, const FoundAttention& found, const Ids& given, const Shape& result) {
  const auto arranged = [&](Id x, const Axes& order, const Axes& wanted, const Ints& dims) {
    Ints permutation;
    for (const int64_t axis : wanted) permutation.push_back(position_in(order, axis));
    return b.reshape(b.transpose(b.reshape(x, picked(found.sizes, order)), permutation), dims);
  };
  const auto dims_of = [&](const Grouping& groups) {
    Ints dims;
    for (const Axes& group : groups) dims.push_back(product(picked(found.sizes, group)));
    return dims;
  };
  const auto axes_of = [](const Grouping& groups) {
    return flattened(groups, counting(std::ssize(groups)));
  };
  const auto last_head = found.heads.end() - (found.heads.empty() ? 0 : 1);
  const auto second_row = found.rows.begin() + (found.rows.empty() ? 0 : 1);
  const Axes batch(found.heads.begin(), last_head), heads(last_head, found.heads.end());
  const Axes length(found.rows.begin(), second_row), group(second_row, found.rows.end());
  const auto by_query = [&](Axes last) { return Grouping{batch, length, heads, group, last}; };
  const auto by_key = [&](int64_t last) { return Grouping{batch, {found.keys}, heads, {last}}; };
  const Grouping scores = by_query({found.keys}), mixed = by_query({found.width});

  auto next = given.begin();
  const auto operand = [&](Attention::Operand number, const Grouping& groups, double if_missing) {
    const auto& [id, order] = found.operands[number];
    if (id == hlo::kNone) {
      const bool is_mask = number == Attention::mask;
      return b.splat(is_mask ? ElementType::pred : ElementType::f32, dims_of(groups), if_missing);
    }
    Id x = *next++;
    if (number == Attention::scale && found.divides) x = (1 / Term(b, x)).id();
    if (number == Attention::mask && found.mask_hides) x = Term(b, x).apply(Op::bit_not).id();
    return groups.empty() ? x : arranged(x, order, axes_of(groups), dims_of(groups));
  };
  const Ids operands = {operand(Attention::query, by_query({found.depth}), 0),
                        operand(Attention::key, by_key(found.depth), 0),
                        operand(Attention::value, by_key(found.width), 0),
                        operand(Attention::scale, {}, 1),
                        operand(Attention::bias, scores, 0),
                        operand(Attention::mask, scores, 1),
                        operand(Attention::fill, {}, 0)};
  const Shape* each_query = b.array(ElementType::f32, dims_of({batch, length, heads, group}));
  const Id y = custom_call(b, hlo::CustomCallKind::attention,
                           {b.array(ElementType::f32, dims_of(mixed)), each_query, each_query},
                           operands, {/*is_causal=*/0, /*zeroes_empty_rows=*/0})[0];
  return arranged(b.convert(y, result.element), axes_of(mixed), found.result, result.dims);
}

}  // namespace

void find_attention(hlo::Module& module) {
  std::map<std::pair<hlo::ComputationId, Id>, FoundAttention> all;
  for (hlo::ComputationId number = 0; number < std::ssize(module.computations); ++number) {
    const hlo::Computation& code = module.computations[number];
    const std::vector<int> users = count_users(code);
    for (Id id = 0; id < code.size(); ++id) {
      if (code[id].op != Op::dot || users[id] == 0) continue;
      for (const int side : {0, 1}) {
        auto found = AttentionMatcher(module, code, users).match(code[id], side);
        if (found) all.try_emplace({number, id}, std::move(*found));
      }
    }
  }
  if (all.empty()) return;
  // Each last dot takes the call's operands for its own, so that the rewrite translates them.
  for (const auto& [place, found] : all) {
    Ids& operands = module.computations[place.first].instructions[place.second].operands;
    operands.clear();
    for (const auto& [id, order] : found.operands) {
      if (id != hlo::kNone) operands.push_back(id);
    }
  }
  rewrite(module, simplifications(), [&](Builder& b, Instruction in, auto computation, Id id) {
    const auto found = all.find({computation, id});
    return found == all.end() ? b.add(std::move(in))
                              : call_attention(b, found->second, in.operands, *in.shape);
  });
}

}  // namespace hlod::passes
