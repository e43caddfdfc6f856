#include "runtime/kernels/attention/scorer.h"

#include <cmath>

namespace hlod::attention {
namespace {

/// The exponential of anything below this is zero.
constexpr float kVanishing = -105;

constexpr auto kHidden = [] {
  std::array<float, kSide> line{};
  line.fill(-HUGE_VALF);
  return line;
}();

void repeat_last(Rows& rows) {
  const int64_t count = round_up(rows.count, kGrain);
  std::fill(rows.starts + rows.count, rows.starts + count, rows.starts[rows.count - 1]);
  rows.count = count;
}

}  // namespace

Scorer::Scorer(const Problem& problem, void* const* buffers, Workspace& workspace)
    : problem_(problem),
      routines_(problem.routines),
      buffers_(buffers),
      scale_(problem.scalar(buffers, kScale)),
      fill_(problem.scalar(buffers, kFill)),
      scores_(workspace.block()),
      keys_(workspace.matrix(kSide, problem.depth)),
      values_(workspace.matrix(kSide, problem.value_depth)),
      mask_rows_(workspace.matrix(kSide, kSide)),
      mask_lines_(workspace.block()) {
  const auto if_uniform = [&](int operand) -> std::optional<Extremes> {
    if (!problem.is_uniform(operand)) return std::nullopt;
    return extremes_of(problem.by_query(buffers, operand, 0, {0, 1}));
  };
  uniform_bias_ = if_uniform(kBias);
  uniform_mask_ = if_uniform(kMask);
}

Rows Scorer::load(int operand, int64_t head, Range range, Matrix rows, Matrix transposed) const {
  Rows source = problem_.by_query(buffers_, operand, head, range);
  repeat_last(source);
  routines_.widen(source, rows);
  routines_.transpose(rows, source.count, source.length, transposed);
  return source;
}

void Scorer::open(Panel& panel, int64_t head, Range range, int64_t keys_end, Matrix rows) const {
  panel.rows = range;
  panel.source = load(kQuery, head, range, rows, panel.queries);
  panel.width = panel.source.count;
  panel.largest_query.reset();
  open(panel.masks, head, range, keys_end);
  repeat_last(panel.masks.bias);
  repeat_last(panel.masks.mask);
}

void Scorer::open(Masks& masks, int64_t head, Range range, int64_t keys_end) const {
  masks.bias = problem_.by_query(buffers_, kBias, head, range);
  masks.mask = problem_.by_query(buffers_, kMask, head, range);
  masks.end = problem_.visible({0, keys_end}, range.end).end;
  masks.surveyed = {};
}

void Scorer::move_to(int64_t head, Range keys) {
  if (head == head_ && keys.begin == range_.begin && keys.end == range_.end) return;
  head_ = head;
  range_ = keys;
  is_read_ = false;
  largest_key_ = largest_value_ = std::nullopt;
}

Cover Scorer::cover(Masks& masks, int64_t key) const {
  if (key >= masks.surveyed.end) {
    const Range keys = masks.surveyed = {key, std::min(key + kMostSpans * kSide, masks.end)};
    if (!uniform_bias_) routines_.extremes(columns_of(masks.bias, keys), kSide, masks.added.data());
    if (!uniform_mask_) routines_.extremes(columns_of(masks.mask, keys), kSide, masks.shown.data());
  }
  const int64_t block = (key - masks.surveyed.begin) / kSide;
  const Extremes added = uniform_bias_ ? *uniform_bias_ : masks.added[block];
  const Extremes shown = uniform_mask_ ? *uniform_mask_ : masks.shown[block];
  if (shown.high == 0) return {.adds = false, .hides = true, .ceiling = fill_};
  const bool hides = shown.low == 0;
  const bool fill_is_higher = hides && (fill_ > added.high || std::isnan(fill_));
  return {added.low != 0 || added.high != 0, hides, fill_is_higher ? fill_ : added.high};
}

Extremes Scorer::extremes_of(const Rows& rows) const {
  Extremes all{};
  routines_.extremes(rows, rows.length, &all);
  return all;
}

float Scorer::largest(const Rows& rows) const {
  const auto [low, high] = extremes_of(rows);
  return std::max(-low, high);
}

float Scorer::largest_value() {
  if (!largest_value_) largest_value_ = largest(problem_.by_key(buffers_, kValue, head_, range_));
  return *largest_value_;
}

bool Scorer::vanishes(Panel& panel, const Cover& cover, float floor) {
  if (!(cover.ceiling - floor < kVanishing)) return false;
  if (!panel.largest_query) panel.largest_query = largest(panel.source);
  if (!largest_key_) largest_key_ = largest(problem_.by_key(buffers_, kKey, head_, range_));
  // The factor of 2 covers rounding. This is not finite if a product might not be.
  const float terms = 2 * static_cast<float>(problem_.depth);
  const float reach = *panel.largest_query * terms * *largest_key_ * std::abs(scale_);
  return cover.ceiling + reach - floor < kVanishing && std::isfinite(largest_value());
}

const float* Scorer::transposed(const Rows& rows) const {
  routines_.widen(rows, mask_rows_);
  routines_.transpose(mask_rows_, rows.count, rows.length, mask_lines_);
  return mask_lines_.data;
}

void Scorer::score(Panel& panel, const Cover& cover) {
  if (!is_read_) {
    // Dense copies stay in cache, whatever the operands' strides are.
    routines_.widen(problem_.by_key(buffers_, kKey, head_, range_), keys_);
    routines_.widen(problem_.by_key(buffers_, kValue, head_, range_), values_);
    is_read_ = true;
  }
  const Range keys = keys_of(panel);
  routines_.multiply({.a = keys_.data,
                      .a_row = keys_.step,
                      .a_step = 1,
                      .b = panel.queries,
                      .c = scores_,
                      .rows = keys.size(),
                      .columns = panel.width,
                      .depth = problem_.depth,
                      .scale = scale_});
  const int64_t count = keys.size() * kSide;
  if (cover.adds)
    routines_.blend(transposed(columns_of(panel.masks.bias, keys)), 1, count, scores_.data);
  if (cover.hides) {
    routines_.hide(transposed(columns_of(panel.masks.mask, keys)), fill_, count, scores_.data);
  }
  for (int64_t key = keys.end - 1; problem_.causal && key >= keys.begin; --key) {
    const int64_t earlier_rows = key * problem_.group - panel.rows.begin;
    if (earlier_rows <= 0) break;
    std::copy_n(kHidden.begin(), earlier_rows, scores_.data + (key - keys.begin) * kSide);
  }
}

int64_t panels_at_once(const Problem& problem, int64_t lines) {
  constexpr int64_t kBandBytes = 384 << 10;
  const int64_t fit = kBandBytes / (lines * kSide * int64_t{sizeof(float)});
  return std::clamp<int64_t>(std::min(fit, problem.panels.count()), 1, kMostPanels);
}

float least_of(const float* values, int64_t count) {
  float least = HUGE_VALF;
  for (int64_t i = 0; i < count; ++i) {
    if (values[i] < least || std::isnan(values[i])) least = values[i];
  }
  return least;
}

}  // namespace hlod::attention
