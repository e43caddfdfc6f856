// The gradients of attention. Each block's weights are computed again, from the logarithm of each
// row's total.
//
// A query's gradient sums over the keys, and a key's over the queries. One unit can do both for a
// whole head, in five products a block. If there are too few heads for the threads, some units take
// panels and others take keys, in seven. Each sum has the same terms and order either way.

#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "runtime/kernels/attention/attention.h"
#include "runtime/kernels/attention/scorer.h"

namespace hlod {
namespace attention {
namespace {

/// The blocks that a unit visits, and the gradients that it makes from them.
struct Region {
  int64_t head;
  Range panels, keys;
  bool for_queries, for_keys;
};

class Gradients {
 public:
  Gradients(const Problem& problem, void* const* buffers)
      : problem_(problem),
        routines_(problem.routines),
        buffers_(buffers),
        scorer_(problem, buffers, workspace_),
        for_scores_(workspace_.block()),
        for_keys_(workspace_.matrix(kSide, problem.depth)),
        for_values_(workspace_.matrix(kSide, problem.value_depth)),
        at_once_(panels_at_once(problem, 3 * problem.depth + 2 * problem.value_depth)) {
    for (Member& panel : std::span(band_.data(), at_once_)) {
      panel.queries = workspace_.block(problem.depth);
      panel.query_rows = workspace_.matrix(kSide, problem.depth);
      panel.gradients = workspace_.block(problem.value_depth);
      panel.gradient_rows = workspace_.matrix(kSide, problem.value_depth);
      panel.for_queries = workspace_.block(problem.depth);
    }
  }

  void run(const Region& region) {
    region_ = region;
    for (int64_t key = region.keys.begin; region.for_keys && key < region.keys.end; ++key) {
      std::fill_n(row_of(kForKey, key, problem_.depth), problem_.depth, 0);
      std::fill_n(row_of(kForValue, key, problem_.value_depth), problem_.value_depth, 0);
    }
    for (int64_t first = region.panels.begin; first < region.panels.end; first += at_once_) {
      const int64_t count = std::min(at_once_, region.panels.end - first);
      const Range keys = problem_.visible(region.keys, problem_.panels.span(first, count).end);
      if (keys.size() == 0) continue;
      const std::span band(band_.data(), count);
      for (int64_t i = 0; i < count; ++i) open(band[i], problem_.panels[first + i]);
      for (int64_t key = keys.begin; key < keys.end; key += kSide) {
        visit(band, {key, std::min(key + kSide, region.keys.end)});
      }
      if (region.for_queries) std::ranges::for_each(band, [&](Member& panel) { close(panel); });
    }
  }

 private:
  struct Member : Panel {
    Matrix query_rows, gradient_rows;
    Matrix gradients, for_queries;  ///< A line for each feature.
    Rows gradient_source;
    std::optional<float> largest_gradient;
    std::array<float, kSide> log_total, along;
    float floor, along_bound;
  };

  float* row_of(int buffer, int64_t key, int64_t length) const {
    return static_cast<float*>(buffers_[buffer]) +
           problem_.place_of_key(region_.head, key) * length;
  }

  /// Reads an operand that has one f32 for each row.
  void read_numbers(const Rows& rows, std::array<float, kSide>& numbers) const {
    for (int64_t i = 0; i < kSide; ++i) {
      std::memcpy(&numbers[i], rows.starts[std::min(i, rows.count - 1)], sizeof(float));
    }
  }

  void open(Member& panel, Range rows) {
    const int64_t head = region_.head;
    scorer_.open(panel, head, rows, region_.keys.end, panel.query_rows);
    panel.gradient_source =
        scorer_.load(kGradient, head, rows, panel.gradient_rows, panel.gradients);
    panel.largest_gradient.reset();
    read_numbers(problem_.by_query(buffers_, kLogTotal, head, rows), panel.log_total);
    read_numbers(problem_.by_query(buffers_, kAlong, head, rows), panel.along);
    panel.floor = least_of(panel.log_total.data(), rows.size());
    panel.along_bound = 0;
    for (const float along : panel.along) panel.along_bound += std::abs(along);
    if (region_.for_queries) std::fill_n(panel.for_queries.data, problem_.depth * kSide, 0);
  }

  void close(const Member& panel) const {
    const Matrix rows = panel.query_rows;
    routines_.transpose(panel.for_queries, problem_.depth, panel.width, rows);
    for (int64_t i = 0; i < panel.rows.size(); ++i) {
      const int64_t place = problem_.place_of_query(region_.head, panel.rows.begin + i);
      routines_.scale(rows.data + i * rows.step, 1, problem_.depth,
                      static_cast<float*>(buffers_[kForQuery]) + place * problem_.depth);
    }
  }

  /// A weight of zero would not cancel a gradient that is not finite.
  bool vanishes(Member& panel, const Cover& cover) {
    if (!scorer_.vanishes(panel, cover, panel.floor)) return false;
    if (!panel.largest_gradient) panel.largest_gradient = scorer_.largest(panel.gradient_source);
    const float terms = 2 * static_cast<float>(problem_.value_depth);
    return std::isfinite(*panel.largest_gradient * terms * scorer_.largest_value() +
                         panel.along_bound);
  }

  void visit(std::span<Member> band, Range block) {
    scorer_.move_to(region_.head, block);
    bool has_sums = false;
    for (Member& panel : band) {
      const Range keys = scorer_.keys_of(panel);
      if (keys.size() == 0) continue;
      const Cover cover = scorer_.cover(panel.masks, keys.begin);
      if (vanishes(panel, cover)) continue;
      weigh(panel, cover, keys.size());
      if (region_.for_queries) add_for_queries(panel, keys.size());
      if (!region_.for_keys) continue;
      if (!std::exchange(has_sums, true)) move_sums(block, /*to_results=*/false);
      add_for_keys(for_scores_, panel.query_rows, problem_.depth, for_keys_, panel);
      add_for_keys(scorer_.scores(), panel.gradient_rows, problem_.value_depth, for_values_, panel);
    }
    if (has_sums) move_sums(block, /*to_results=*/true);
  }

  /// Leaves the weights in the scorer, and the gradients of the products in `for_scores_`.
  void weigh(Member& panel, const Cover& cover, int64_t lines) {
    scorer_.score(panel, cover);
    routines_.multiply({.a = scorer_.values().data,
                        .a_row = scorer_.values().step,
                        .a_step = 1,
                        .b = panel.gradients,
                        .c = for_scores_,
                        .rows = lines,
                        .columns = panel.width,
                        .depth = problem_.value_depth});
    routines_.weigh_backward(scorer_.scores().data, for_scores_.data, lines, panel.width,
                             panel.log_total.data(), panel.along.data(), scorer_.scale());
    if (cover.hides) scorer_.hide(0, lines, for_scores_);
  }

  void add_for_queries(const Member& panel, int64_t lines) const {
    routines_.multiply({.a = scorer_.keys().data,
                        .a_row = 1,
                        .a_step = scorer_.keys().step,
                        .b = for_scores_,
                        .c = panel.for_queries,
                        .rows = problem_.depth,
                        .columns = panel.width,
                        .depth = lines,
                        .accumulate = true});
  }

  void add_for_keys(Matrix block, Matrix rows, int64_t length, Matrix sums,
                    const Panel& panel) const {
    routines_.multiply({.a = block.data,
                        .a_row = block.step,
                        .a_step = 1,
                        .b = rows,
                        .c = sums,
                        .rows = scorer_.keys_of(panel).size(),
                        .columns = round_up(length, kGrain),
                        .depth = panel.rows.size(),
                        .accumulate = true});
  }

  /// The results' rows are not padded, so a block's sums are copied out of them and back.
  void move_sums(Range block, bool to_results) const {
    const auto move = [&](int buffer, int64_t length, Matrix sums) {
      float* result = row_of(buffer, block.begin, length);
      for (int64_t i = 0; i < block.size(); ++i, result += problem_.heads_each * length) {
        float* const own = sums.data + i * sums.step;
        routines_.scale(to_results ? own : result, 1, length, to_results ? result : own);
      }
    };
    move(kForKey, problem_.depth, for_keys_);
    move(kForValue, problem_.value_depth, for_values_);
  }

  const Problem& problem_;
  const Routines& routines_;
  void* const* buffers_;
  Workspace workspace_;
  Scorer scorer_;
  const Matrix for_scores_, for_keys_, for_values_;
  const int64_t at_once_;
  std::array<Member, kMostPanels> band_;
  Region region_{};
};

class Backward final : public Kernel {
 public:
  Backward(const proto::Attention& spec, Isa isa, int threads) : problem_(spec, kForQuery, isa) {
    // A piece of the keys reads every panel again, so it has several blocks.
    constexpr int64_t kKeysPerPiece = 4 * kSide;
    pieces_ = Split::at_most({0, problem_.keys}, kKeysPerPiece, kSide);
    const int64_t fine = problem_.panels.count() + pieces_.count();
    const int64_t busy = std::min<int64_t>(threads, problem_.heads * fine);
    const bool is_faster_whole =
        5 * divide_up(problem_.heads, threads) * busy <= 7 * problem_.heads;
    units_each_ = is_faster_whole ? 1 : fine;
    units_ = problem_.heads * units_each_;
    cycles_ = problem_.product_cycles(3 * problem_.depth + 2 * problem_.value_depth);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    Gradients gradients(problem_, buffers);
    const int64_t panels = problem_.panels.count();
    for (int64_t head = begin / units_each_; head * units_each_ < end; ++head) {
      const int64_t first = std::max<int64_t>(begin - head * units_each_, 0);
      const int64_t last = std::min(end - head * units_each_, units_each_);
      if (last - first == units_each_) {
        gradients.run({head, {0, panels}, {0, problem_.keys}, true, true});
        continue;
      }
      if (first < panels) {
        gradients.run({head, {first, std::min(last, panels)}, {0, problem_.keys}, true, false});
      }
      if (last > panels) {
        const Range keys{pieces_.start(std::max<int64_t>(first - panels, 0)),
                         pieces_.start(last - panels)};
        gradients.run({head, {0, panels}, keys, false, true});
      }
    }
  }

 private:
  Problem problem_;
  Split pieces_;
  int64_t units_each_;
};

}  // namespace
}  // namespace attention

std::unique_ptr<Kernel> make_attention_backward(const proto::Attention& spec, Isa isa,
                                                int threads) {
  return std::make_unique<attention::Backward>(spec, isa, std::max(threads, 1));
}

}  // namespace hlod
