#include "compiler/passes/spmd/moves.h"

#include <algorithm>

#include "compiler/ir/dim_lists.h"

namespace hlod::spmd {
namespace {

/// Takes moves greedily. Those that shrink the tile come first, then those that keep its size, and
/// last those that grow it. So each collective works on as little as it can.
class MovePlanner {
 public:
  MovePlanner(const AxisTable& axes, const hlo::Shape& whole, Axis manual, Placement from,
              const Placement& to)
      : axes_(axes), whole_(whole), manual_(manual), now_(std::move(from)), to_(to) {}

  std::vector<Move> plan() && {
    while (slice() || reduce_scatter() || all_reduce() || permute() || all_to_all() ||
           all_gather()) {
    }
    for (int64_t d = 0; d < whole_.rank(); ++d) {
      if (!missing(d).empty()) cut(Move::Kind::slice, d, missing(d));
    }
    if (Axes rest = without(to_.unreduced, now_.unreduced); !rest.empty()) {
      now_.unreduced = to_.unreduced;
      moves_.push_back({Move::Kind::keep_on_first, std::move(rest), 0, 0, now_});
    }
    return std::move(moves_);
  }

 private:
  /// Whether each tile under `coarse` is a run of whole tiles under `fine`, which begins with it.
  /// Padding can spoil that.
  bool nests(int64_t d, const Axes& coarse, const Axes& fine) const {
    const int64_t size = whole_.dims[d];
    return coarse.empty() || axes_.tile_size(size, coarse) * axes_.count(coarse) ==
                                 axes_.tile_size(size, fine) * axes_.count(fine);
  }

  bool leads_to_target(int64_t d, const Axes& axes) const {
    return is_prefix(axes, to_.dims[d]) && nests(d, axes, to_.dims[d]);
  }

  /// The axes that a dimension still lacks, if it has none that it must first lose.
  Axes missing(int64_t d) const {
    if (!leads_to_target(d, now_.dims[d])) return {};
    return {to_.dims[d].begin() + std::ssize(now_.dims[d]), to_.dims[d].end()};
  }

  /// The axes that a dimension must lose.
  Axes surplus(int64_t d) const {
    Axes kept = now_.dims[d];
    while (!leads_to_target(d, kept) || !nests(d, kept, now_.dims[d])) kept.pop_back();
    return without(now_.dims[d], kept);
  }

  /// Returns as many of the missing axes as `suit`, for the dimension to gain next.
  template <class Suit>
  Axes next_axes(int64_t d, const Suit& suit) const {
    Axes next = missing(d);
    while (!next.empty() && !(suit(next) && leads_to_target(d, joined({now_.dims[d], next})))) {
      next.pop_back();
    }
    return next;
  }

  template <class Suit>
  bool cut_any(Move::Kind kind, const Suit& suit) {
    for (int64_t d = 0; d < whole_.rank(); ++d) {
      if (const Axes next = next_axes(d, suit); !next.empty()) return cut(kind, d, next);
    }
    return false;
  }

  bool cut(Move::Kind kind, int64_t d, const Axes& axes, int64_t from_dim = 0) {
    now_.dims[d] = joined({now_.dims[d], axes});
    now_.unreduced = without(now_.unreduced, axes);
    moves_.push_back({kind, axes, d, from_dim, now_});
    return true;
  }

  bool slice() {
    return cut_any(Move::Kind::slice, [&](const Axes& next) {
      return axes_.are_independent(joined({now_.axes(), next, {manual_}}));
    });
  }

  bool reduce_scatter() {
    return cut_any(Move::Kind::reduce_scatter,
                   [&](const Axes& next) { return without(next, now_.unreduced).empty(); });
  }

  bool all_reduce() {
    const Axes reduced = without(now_.unreduced, to_.unreduced);
    if (reduced.empty()) return false;
    now_.unreduced = without(now_.unreduced, reduced);
    moves_.push_back({Move::Kind::all_reduce, reduced, 0, 0, now_});
    return true;
  }

  bool permute() {
    const auto count = [&](const Axes& dim) { return axes_.count(dim); };
    if (now_.dims == to_.dims || !std::ranges::equal(now_.dims, to_.dims, {}, count, count) ||
        !axes_.are_independent(joined({to_.axes(), {manual_}}))) {
      return false;
    }
    now_.dims = to_.dims;
    moves_.push_back({Move::Kind::permute, {}, 0, 0, now_});
    return true;
  }

  /// Whether a dimension can lose these axes, which end its list, in one move.
  bool can_lose(int64_t d, const Axes& last) const {
    const Axes kept = without(now_.dims[d], last);
    return joined({kept, last}) == now_.dims[d] && nests(d, kept, now_.dims[d]);
  }

  bool all_to_all() {
    for (int64_t from = 0; from < whole_.rank(); ++from) {
      for (int64_t d = 0; d < whole_.rank(); ++d) {
        const Axes moved = next_axes(d, [&](const Axes& next) { return can_lose(from, next); });
        if (moved.empty()) continue;
        now_.dims[from] = without(now_.dims[from], moved);
        return cut(Move::Kind::all_to_all, d, moved, from);
      }
    }
    return false;
  }

  /// The axes that will cut no dimension go first, since that may free others for an all-to-all.
  bool all_gather() {
    const Axes wanted = without(to_.axes(), to_.unreduced);
    for (const bool spares_wanted : {true, false}) {
      for (int64_t d = 0; d < whole_.rank(); ++d) {
        Axes lost = surplus(d);
        while (spares_wanted && without(lost, wanted) != lost) lost.erase(lost.begin());
        if (lost.empty() || !can_lose(d, lost)) continue;
        const bool become_terms = without(lost, to_.unreduced).empty();
        if (become_terms) now_.unreduced = united(now_.unreduced, lost);
        now_.dims[d] = without(now_.dims[d], lost);
        moves_.push_back(
            {become_terms ? Move::Kind::pad_with_zeros : Move::Kind::all_gather, lost, d, 0, now_});
        return true;
      }
    }
    return false;
  }

  const AxisTable& axes_;
  const hlo::Shape& whole_;
  const Axis manual_;
  Placement now_;
  const Placement& to_;
  std::vector<Move> moves_;
};

}  // namespace

std::vector<Move> plan_moves(const AxisTable& axes, const hlo::Shape& whole, Axis manual,
                             const Placement& from, const Placement& to) {
  if (from == to) return {};
  return MovePlanner(axes, whole, manual, from, to).plan();
}

double traffic(const AxisTable& axes, const hlo::Shape& whole, Axis manual, const Placement& from,
               const Placement& to) {
  constexpr double kLatencyInBytes = 64;  // It only has to break ties.
  double bytes = 0;
  for (const Move& move : plan_moves(axes, whole, manual, from, to)) {
    const auto tile = static_cast<double>(axes.tile_bytes(whole, move.after));
    const auto members = static_cast<double>(axes.count(move.axes));
    switch (move.kind) {
      case Move::Kind::reduce_scatter: bytes += tile * (members - 1); break;
      case Move::Kind::all_reduce: bytes += 2 * (tile - tile / members); break;
      case Move::Kind::all_to_all:
      case Move::Kind::all_gather: bytes += tile - tile / members; break;
      case Move::Kind::permute: bytes += tile; break;
      default: continue;
    }
    bytes += kLatencyInBytes;
  }
  return bytes;
}

}  // namespace hlod::spmd
