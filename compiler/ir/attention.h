// The custom calls hlod.Attention and hlod.AttentionBackward.
//
// There are B sequences of L queries and S keys. Each of H heads of keys serves a group of G heads
// of queries. For each query,
//
//   score  = mask ? (query . key) * scale + bias : fill      -inf for a later key, if it is causal
//   peak   = the largest score, or the lowest finite float if that is larger
//   total  = the sum of exp(score - peak)
//   result = the sum of exp(score - peak) * value, over total
//
// The arithmetic and the results have the type of `scale`, which is f32 or f64. The other arrays of
// floats may have any type. A bias or a mask that is not wanted is a broadcast, which costs
// nothing.
#pragma once

#include <algorithm>

#include "compiler/ir/custom_calls.h"

namespace hlod::hlo {

/// A call of either kind, taken apart.
struct Attention {
  enum Operand : uint8_t {
    query,  ///< [B, L, H, G, D]
    key,    ///< [B, S, H, D]
    value,  ///< [B, S, H, E]
    scale,  ///< []
    bias,   ///< [B, L, H, G, S]
    mask,   ///< The same, of pred.
    fill,   ///< []
    // The forward call gives the result [B, L, H, G, E], and the peak and the total [B, L, H, G].
    // The backward call has these operands too, and gives the gradients of the first three.
    gradient,   ///< That of the result.
    log_total,  ///< peak + log(total)
    along,      ///< The sum of gradient * result, for each query.
  };

  explicit Attention(const Instruction& call)
      : is_backward(custom_call_of(call).kind == CustomCallKind::attention_backward),
        is_causal(call.attributes.list(Attr::config)[0] != 0),
        zeroes_empty_rows(call.attributes.list(Attr::config)[1] != 0),
        pieces(std::max<int64_t>(call.attributes.number(Attr::index), 1)) {}

  /// Whether the operand begins with [B, L, H, G].
  static bool is_by_query(size_t operand) {
    return operand != key && operand != value && operand != scale && operand != fill;
  }

  bool is_backward;
  bool is_causal;          ///< Query i sees the keys up to i.
  bool zeroes_empty_rows;  ///< A total of zero counts as one, and so gives no NaN.
  /// Only legalize_attention sets this. The keys are cut into so many ranges, and each result has
  /// another dimension in front, for those.
  int64_t pieces;
};

inline bool is_attention(const Instruction& in) {
  if (in.op != Op::custom_call) return false;
  const CustomCallKind kind = custom_call_of(in).kind;
  return kind == CustomCallKind::attention || kind == CustomCallKind::attention_backward;
}

}  // namespace hlod::hlo
