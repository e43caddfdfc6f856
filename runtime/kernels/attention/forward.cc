// Attention, with an online softmax: each block's weights are relative to the largest score so far,
// and the sums shrink whenever that grows. A unit of work is one panel with one piece of the keys.

#include <cmath>
#include <limits>
#include <span>

#include "proto/executable.pb.h"
#include "runtime/kernels/attention/attention.h"
#include "runtime/kernels/attention/scorer.h"
#include "support/error.h"

namespace hlod {
namespace attention {
namespace {

/// With no more rows than this, a panel would leave most of its lanes idle.
constexpr int64_t kFewRows = 12;

/// One head, with one piece of its keys.
struct Task {
  int64_t head, piece;
  Range keys;
};

/// The peak is never -inf, since a score of -inf less that would be NaN.
void reset(Softmax& softmax, int64_t rows) {
  std::fill_n(softmax.peak, rows, std::numeric_limits<float>::lowest());
  std::fill_n(softmax.total, rows, 0);
}

class Results {
 public:
  Results(const Problem& problem, void* const* buffers, bool zeroes_empty_rows)
      : problem_(problem), buffers_(buffers), zeroes_empty_rows_(zeroes_empty_rows) {}

  void write(const Task& task, Range rows, const Softmax& softmax, Matrix sums) const {
    const int64_t first = task.piece * problem_.heads * problem_.rows;
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t place = first + problem_.place_of_query(task.head, rows.begin + i);
      const float total = softmax.total[i];
      problem_.routines.scale(sums.data + i * sums.step,
                              total == 0 && zeroes_empty_rows_ ? 1 : 1 / total,
                              problem_.value_depth, at(kResult) + place * problem_.value_depth);
      at(kPeak)[place] = softmax.peak[i];
      at(kTotal)[place] = total;
    }
  }

 private:
  float* at(int buffer) const { return static_cast<float*>(buffers_[buffer]); }

  const Problem& problem_;
  void* const* buffers_;
  bool zeroes_empty_rows_;
};

class ByPanels {
 public:
  ByPanels(const Problem& problem, void* const* buffers, const Results& results)
      : problem_(problem),
        results_(results),
        scorer_(problem, buffers, workspace_),
        rows_(workspace_.matrix(kSide, std::max(problem.depth, problem.value_depth))),
        at_once_(panels_at_once(problem, problem.depth + problem.value_depth)) {
    for (int64_t i = 0; i < at_once_; ++i) {
      band_[i].queries = workspace_.block(problem.depth);
      band_[i].sums = workspace_.block(problem.value_depth);
    }
  }

  void run(const Task& task, Range panels) {
    for (int64_t first = panels.begin; first < panels.end; first += at_once_) {
      const std::span band(band_.data(), std::min(at_once_, panels.end - first));
      for (int64_t number = first; Member & panel : band) {
        scorer_.open(panel, task.head, problem_.panels[number++], task.keys.end, rows_);
        reset(panel.softmax, panel.width);
        std::fill_n(panel.sums.data, problem_.value_depth * kSide, 0);
      }
      attend(task, band);
      for (const Member& panel : band) {
        problem_.routines.transpose(panel.sums, problem_.value_depth, panel.width, rows_);
        results_.write(task, panel.rows, panel.softmax, rows_);
      }
    }
  }

 private:
  struct Member : Panel {
    Softmax softmax;
    Matrix sums;  ///< A line for each feature.
  };

  struct Postponed {
    Range keys;
    Member* panel;
    Cover cover;
  };

  /// A finite mask hides a block only from rows that see a higher score elsewhere. So the blocks
  /// that seem hidden come last, when the peaks are known.
  void attend(const Task& task, std::span<Member> band) {
    constexpr float kSeemsHidden = -1000;
    const Range keys = problem_.visible(task.keys, band.back().rows.end);
    postponed_.clear();
    for (int64_t key = keys.begin; key < keys.end; key += kSide) {
      const Range block{key, std::min(key + kSide, task.keys.end)};
      scorer_.move_to(task.head, block);
      for (Member& panel : band) {
        if (scorer_.keys_of(panel).size() == 0) continue;
        const Cover cover = scorer_.cover(panel.masks, key);
        if (cover.ceiling < kSeemsHidden) {
          postponed_.push_back({block, &panel, cover});
        } else {
          add_block(panel, cover);
        }
      }
    }
    for (const auto& [block, panel, cover] : postponed_) {
      scorer_.move_to(task.head, block);
      const float floor = least_of(panel->softmax.peak, panel->rows.size());
      if (!scorer_.vanishes(*panel, cover, floor)) add_block(*panel, cover);
    }
  }

  void add_block(Member& panel, const Cover& cover) {
    const int64_t lines = scorer_.keys_of(panel).size();
    scorer_.score(panel, cover);
    problem_.routines.weigh(scorer_.scores().data, lines, panel.width, panel.softmax);
    problem_.routines.multiply({.a = scorer_.values().data,
                                .a_row = 1,
                                .a_step = scorer_.values().step,
                                .b = scorer_.scores(),
                                .c = panel.sums,
                                .rows = problem_.value_depth,
                                .columns = panel.width,
                                .depth = lines,
                                .accumulate = true,
                                .keep = panel.softmax.keep});
  }

  const Problem& problem_;
  const Results& results_;
  Workspace workspace_;
  Scorer scorer_;
  const Matrix rows_;
  const int64_t at_once_;
  std::array<Member, kMostPanels> band_;
  std::vector<Postponed> postponed_;
};

/// For a few rows, as when a model generates a token. This is bound by memory, and skips nothing
/// that a mask hides: to see that a block is finite would take as long as to use it.
class ByRows {
 public:
  ByRows(const Problem& problem, void* const* buffers, const Results& results)
      : problem_(problem),
        routines_(problem.routines),
        buffers_(buffers),
        results_(results),
        scorer_(problem, buffers, workspace_),
        queries_(workspace_.matrix(problem.rows, problem.depth)),
        sums_(workspace_.matrix(problem.rows, problem.value_depth)),
        terms_(workspace_.matrix(problem.rows, problem.value_depth)),
        mask_lines_(workspace_.block(problem.rows)) {}

  void run(const Task& task, Range /*panels*/) {
    const Range rows{0, problem_.rows};
    routines_.widen(problem_.by_query(buffers_, kQuery, task.head, rows), queries_);
    scorer_.open(masks_, task.head, rows, task.keys.end);
    reset(softmax_, rows.end);
    std::fill_n(sums_.data, rows.end * sums_.step, 0);
    const Range keys = problem_.visible(task.keys, rows.end);
    for (int64_t key = keys.begin; key < keys.end; key += kSide) {
      const Range block{key, std::min(key + kSide, keys.end)};
      score(task.head, block);
      add_values(task.head, block);
    }
    results_.write(task, rows, softmax_, sums_);
  }

 private:
  void score(int64_t head, Range keys) {
    float* const scores = scorer_.scores().data;
    routines_.score_rows(queries_, problem_.rows, problem_.by_key(buffers_, kKey, head, keys),
                         scorer_.scale(), scores);
    const Cover cover = scorer_.cover(masks_, keys.begin);
    if (cover.adds) {
      routines_.widen(columns_of(masks_.bias, keys), mask_lines_);
      routines_.blend(mask_lines_.data, 1, problem_.rows * kSide, scores);
    }
    if (cover.hides) {
      routines_.widen(columns_of(masks_.mask, keys), mask_lines_);
      routines_.hide(mask_lines_.data, scorer_.fill(), problem_.rows * kSide, scores);
    }
    for (int64_t i = 0; i < problem_.rows; ++i) {
      float* const line = scores + i * kSide;
      std::fill(line + problem_.visible(keys, i + 1).size(), line + kSide, -HUGE_VALF);
    }
  }

  /// Each block is summed by itself first, which keeps a long sum accurate.
  void add_values(int64_t head, Range keys) {
    float* const weights = scorer_.scores().data;
    routines_.weigh_rows(weights, problem_.rows, softmax_);
    std::fill_n(terms_.data, problem_.rows * terms_.step, 0);
    routines_.mix_rows(weights, problem_.rows, problem_.by_key(buffers_, kValue, head, keys),
                       terms_);
    for (int64_t i = 0; i < problem_.rows; ++i) {
      routines_.blend(terms_.data + i * terms_.step, softmax_.keep[i], problem_.value_depth,
                      sums_.data + i * sums_.step);
    }
  }

  const Problem& problem_;
  const Routines& routines_;
  void* const* buffers_;
  const Results& results_;
  Workspace workspace_;
  Scorer scorer_;
  const Matrix queries_, sums_, terms_, mask_lines_;
  Masks masks_;
  Softmax softmax_;
};

class Forward final : public Kernel {
 public:
  Forward(const proto::Attention& spec, Isa isa)
      : problem_(spec, kShared, isa),
        pieces_({0, problem_.keys}, std::max<int64_t>(spec.pieces(), 1), kSide),
        zeroes_empty_rows_(spec.zeroes_empty_rows()) {
    if (pieces_.count() != spec.pieces()) {
      refuse("the executable is damaged: {} keys cannot be cut into {} pieces", problem_.keys,
             spec.pieces());
    }
    units_ = problem_.heads * pieces_.count() * problem_.panels.count();
    cycles_ = problem_.product_cycles(problem_.depth + problem_.value_depth);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    const Results results(problem_, buffers, zeroes_empty_rows_);
    if (problem_.rows <= kFewRows) return run_units(ByRows(problem_, buffers, results), begin, end);
    run_units(ByPanels(problem_, buffers, results), begin, end);
  }

 private:
  void run_units(auto&& method, int64_t begin, int64_t end) const {
    const int64_t panels = problem_.panels.count();
    for (int64_t task = begin / panels; task * panels < end; ++task) {
      const int64_t piece = task % pieces_.count(), first = task * panels;
      method.run({task / pieces_.count(), piece, pieces_[piece]},
                 {std::max<int64_t>(begin - first, 0), std::min(end - first, panels)});
    }
  }

  Problem problem_;
  Split pieces_;
  bool zeroes_empty_rows_;
};

}  // namespace
}  // namespace attention

std::unique_ptr<Kernel> make_attention(const proto::Attention& spec, Isa isa) {
  return std::make_unique<attention::Forward>(spec, isa);
}

}  // namespace hlod
