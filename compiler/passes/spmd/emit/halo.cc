#include "compiler/passes/spmd/emit/halo.h"

#include <algorithm>

#include "compiler/ir/dim_lists.h"

namespace hlod::spmd {
namespace {

bool has_no_bit_set(const Builder& b, Id x) {
  return b[x].op == Op::constant &&
         b.module().literal(b[x]).find_first_not_of('\0') == std::string::npos;
}

enum class Beyond { zeros, anything, the_other_end };

/// Returns the elements from `low` to before `high`, counted from the start of the device's tile.
Term with_halos(Device& device, const Term& x, const CutDimension& cut, int64_t low, int64_t high,
                Beyond beyond) {
  const int64_t tile = x.dims()[cut.dim], tiles = device.axes.count(cut.group.along);
  std::vector<Term> pieces;
  for (int64_t away = low / tile - (low % tile < 0); away * tile < high; ++away) {
    const auto source = [&](int64_t t) {
      return beyond == Beyond::the_other_end ? (t + away) % tiles : t + away;
    };
    const Term piece = x.slice(cut.dim, std::max<int64_t>(low - away * tile, 0),
                               std::min(high - away * tile, tile));
    pieces.push_back(source(0) == 0 ? piece : device.permute(piece, cut.group, source));
  }
  // A concatenation is a copy of the tile. Where whole vectors move, a choice among views is none.
  constexpr int64_t kShortestRow = 32;
  if (beyond == Beyond::zeros || high - low > tile || pieces.size() != 2 ||
      product(IntSpan(x.dims()).subspan(cut.dim + 1)) < kShortestRow) {
    return Term::concatenate(pieces, cut.dim);
  }
  const Term place = device.indices(Ints{high - low}, 0, {}, 0);
  const int64_t first = pieces[0].dims()[cut.dim];
  const Term before = device.take(pieces[0], cut.dim, place),
             after = device.take(pieces[1], cut.dim, place - first);
  return where(device.indices(before.dims(), cut.dim, {}, 0) < first, before, after);
}

}  // namespace

Term fetch_range(Device& device, const Term& x, const CutDimension& cut, const Ranges& ranges,
                 const std::optional<Term>& fill) {
  const auto [first, step, length, members] = ranges;
  const Axes& along = cut.group.along;
  const int64_t tile = x.dims()[cut.dim], held = tile * device.axes.count(along);
  const int64_t end = first + (members - 1) * step + length;
  Term own = x;
  const bool has_halos = ranges.span(tile) < held;
  if (has_halos) {
    const int64_t low = first + std::min<int64_t>((members - 1) * (step - tile), 0);
    own = with_halos(device, x, cut, low, low + ranges.span(tile),
                     fill ? Beyond::zeros : Beyond::anything);
    own = device.dynamic_slice(own, cut.dim, device.by_position(along, step - tile, first - low),
                               length);
  } else {
    own = device.take(device.all_gather(x, cut.dim, cut.group), cut.dim,
                      device.indices(Ints{length}, 0, along, step, first));
  }
  if (!fill || (first >= 0 && end <= cut.size)) return own;
  if (has_halos && held == cut.size && has_no_bit_set(device.b, fill->id())) return own;
  const Term index = device.indices(own.dims(), cut.dim, along, step, first);
  return where((index >= 0) & (index < std::min(cut.size, end)), own, *fill);
}

Term roll(Device& device, const Term& x, const CutDimension& cut, int64_t first) {
  return with_halos(device, x, cut, first, first + x.dims()[cut.dim], Beyond::the_other_end);
}

Term dilate(Device& device, const Term& x, CutDimension& cut, int64_t gap, const Term& fill) {
  Ints gaps(x.rank());
  gaps[cut.dim] = gap;
  cut.size += (cut.size - 1) * gap;
  return device.term(device.b.pad(x.id(), fill.id(), Ints(x.rank()), gaps, gaps));
}

}  // namespace hlod::spmd
