#pragma once

// A call of attention: its sizes, and where the rows of its operands and results are.

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/abi/isa.h"
#include "runtime/kernels/attention/routines.h"
#include "runtime/kernels/gemm/partition.h"

namespace hlod::proto {
class Attention;
}

namespace hlod::attention {

using gemm::divide_up, gemm::Range, gemm::round_up, gemm::Split;

/// The buffers of the two kernels, which begin alike.
enum Buffer : uint8_t { kQuery, kKey, kValue, kScale, kBias, kMask, kFill, kShared };
enum ForwardBuffer : uint8_t { kResult = kShared, kPeak, kTotal };
// clang-format off
enum BackwardBuffer : uint8_t {
  kGradient = kShared, kLogTotal, kAlong, kForQuery, kForKey, kForValue,
};
// clang-format on

class Problem {
 public:
  /// Refuses a damaged spec.
  Problem(const proto::Attention& spec, int operands, Isa isa);

  /// Some rows of a head, of an operand that has a row for each query.
  Rows by_query(void* const* buffers, int operand, int64_t head, Range range) const;
  /// The same for keys or values.
  Rows by_key(void* const* buffers, int operand, int64_t head, Range range) const;
  /// An f32 operand that has no dimensions.
  float scalar(void* const* buffers, int operand) const;
  bool is_uniform(int operand) const;

  /// Where a row of a head comes, among the rows of a result.
  int64_t place_of_query(int64_t head, int64_t row) const {
    return ((head / heads_each * queries + row / group) * heads_each + head % heads_each) * group +
           row % group;
  }
  int64_t place_of_key(int64_t head, int64_t key) const {
    return (head / heads_each * keys + key) * heads_each + head % heads_each;
  }

  /// Those of some keys that a causal mask lets any row before `rows_end` see. It may be empty.
  Range visible(Range some, int64_t rows_end) const {
    if (causal) some.end = std::clamp(divide_up(rows_end, group), some.begin, some.end);
    return some;
  }

  /// An estimate of the cycles of one product for each feature, over all heads.
  int64_t product_cycles(int64_t features) const;

  const Routines& routines;
  int64_t heads;  ///< Of keys, in the whole batch.
  int64_t heads_each, group, queries, rows, keys, depth, value_depth;
  bool causal;
  Split panels;

 private:
  /// These count bytes.
  struct View {
    Element element;
    int64_t offset;
    std::array<int64_t, 5> strides;
  };

  const char* start_of(void* const* buffers, int operand, int64_t head) const;

  std::vector<View> views_;
};

/// Selects a block of the rows of a mask.
inline const Rows& columns_of(Rows& rows, Range columns) {
  rows.offset = columns.begin * rows.step;
  rows.length = columns.size();
  return rows;
}

/// Hands out this thread's memory for a kernel's own buffers, which the next Workspace reuses.
class Workspace {
 public:
  /// The rows are padded, and do not fall into few sets of the cache.
  Matrix matrix(int64_t rows, int64_t columns);
  /// Lines of kSide floats.
  Matrix block(int64_t lines = kSide);

 private:
  float* take(int64_t floats);

  size_t taken_ = 0;
};

}  // namespace hlod::attention
