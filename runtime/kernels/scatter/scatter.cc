// The scatter kernel. Updates to one element must take turns, so threads can share a scatter in one
// of three ways:
//
// - By position, if the indices have a batching dimension.
// - By band. Each thread owns some rows of the target, and skips the updates to the others.
//   Skipping a short row costs as much as applying it, unless whole batches can be skipped,
//   or the function is interpreted, or the target is too large for the cache.
// - By copies, if the function is associative and the target small. Each stretch of the indices
//   folds its updates into totals of its own, which are then folded into the target.
//
// Only the last changes the order of the updates. Neither the choice of it nor the number of copies
// depends on the number of threads.

#include <algorithm>
#include <bit>

#include "proto/executable.pb.h"
#include "runtime/cpu/memory.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/scatter/combiner.h"
#include "runtime/kernels/scatter/windows.h"

namespace hlod {
namespace scattering {
namespace {

/// There is one unit of work, since how it can be shared depends on the indices.
class Scatter final : public Kernel {
 public:
  Scatter(const proto::Scatter& spec, Isa isa)
      : isa_(isa),
        combiner_(decode(spec.combine().body()), isa),
        windows_(spec, combiner_.parts()) {
    cycles_ = windows_.updates() + kCyclesPerWindow * windows_.count();
    const Selection all = windows_.all();
    const int64_t parts = windows_.are_apart_by_position() ? all.outer.end
                          : windows_.are_apart_by_band()   ? all.band.end
                          : combiner_.plain()              ? kMostCopies
                                                           : 1;
    threads_per_unit_ = std::max<int64_t>(std::min(cycles_ / kCyclesPerPiece, parts), 1);
  }

  void run(void* const* buffers, int64_t, int64_t) const override {
    const void* indices = buffers[combiner_.arrays()];
    void* const* updates = buffers + combiner_.arrays() + 1;
    const Sharing sharing = choose_sharing(indices);
    const bool is_wide = has_long_sums(indices, sharing.copies());
    if (sharing.way == Way::by_copies || is_wide) {
      return fold_into_totals(buffers[0], indices, updates[0], sharing, is_wide);
    }
    share(indices, sharing, [&](int64_t, int64_t update, const Placement& where) {
      combiner_.apply(buffers, updates, update, where);
    });
  }

 private:
  static constexpr int64_t kCyclesPerWindow = 2;
  static constexpr int64_t kCyclesPerPiece = 20'000;
  static constexpr int64_t kMostCopies = 16;

  enum class Way { by_position, by_band, by_copies };
  struct Sharing {
    Way way;
    int64_t pieces;

    int64_t copies() const { return way == Way::by_copies ? pieces : 1; }
  };

  Sharing choose_sharing(const void* indices) const {
    constexpr int64_t kShortestSkippedRow = 16, kFewestUpdatesEach = 4;
    constexpr int64_t kCachedBytes = int64_t{1} << 20;
    const Selection all = windows_.all();
    const int64_t pieces = cycles_ / kCyclesPerPiece;
    if (pieces < 2) return {Way::by_position, 1};
    if (windows_.are_apart_by_position())
      return {Way::by_position, std::min(pieces, all.outer.end)};
    const bool has_bands = windows_.are_apart_by_band();
    const Sharing bands{Way::by_band, std::min<int64_t>({pieces, all.band.end, thread_count()})};
    if (has_bands && (windows_.run() >= kShortestSkippedRow || windows_.are_clustered(indices))) {
      return bands;
    }
    const int64_t copies = std::min({pieces, all.outer.end, kMostCopies,
                                     windows_.updates() / windows_.reach() / kFewestUpdatesEach});
    const std::optional<PlainOp>& plain = combiner_.plain();
    if (copies > 1 && plain && identity_of(merging_op(), plain->type)) {
      return {Way::by_copies, static_cast<int64_t>(std::bit_floor<uint64_t>(copies))};
    }
    const bool is_costly =
        combiner_.is_interpreted() || windows_.reach() * combiner_.part_bytes() > kCachedBytes;
    return has_bands && is_costly ? bands : Sharing{Way::by_position, 1};
  }

  /// Calls `visit(copy, update, where)` for each batch of runs, on several threads.
  template <class Visit>
  void share(const void* indices, Sharing sharing, const Visit& visit) const {
    const auto work = [&](int64_t begin, int64_t end, int64_t copy) {
      Selection own = windows_.all();
      Range& cut = sharing.way == Way::by_band ? own.band : own.outer;
      cut = cut.share(begin, end, sharing.pieces);
      windows_.for_each_batch(indices, own, [&](int64_t update, const Placement& where) {
        visit(copy, update, where);
      });
    };
    if (sharing.pieces == 1) return work(0, 1, 0);
    parallel_for(sharing.pieces, 1, [&](int64_t begin, int64_t end) {
      if (sharing.way != Way::by_copies) return work(begin, end, 0);
      for (int64_t copy = begin; copy < end; ++copy) work(copy, copy + 1, copy);
    });
  }

  /// Whether to sum in doubles, where a sum in floats would drift. That costs time for every
  /// element of the target, so it is done only when the indices show a need, and never for very few
  /// updates.
  bool has_long_sums(const void* indices, int64_t copies) const {
    constexpr int64_t kLongestChain = 4096, kMostElementsPerUpdate = 8;
    const std::optional<PlainOp>& plain = combiner_.plain();
    return plain && plain->type == ElementType::f32 && merging_op() == ScalarOp::add &&
           windows_.count() > kLongestChain &&
           windows_.updates() * kMostElementsPerUpdate >= windows_.reach() &&
           windows_.are_crowded(indices, kLongestChain, copies);
  }

  /// The op that folds totals together.
  ScalarOp merging_op() const {
    const ScalarOp op = combiner_.plain()->op;
    return op == ScalarOp::subtract ? ScalarOp::add : op;
  }

  void fold_into_totals(void* target, const void* indices, void* updates, Sharing sharing,
                        bool is_wide) const {
    const PlainOp& plain = *combiner_.plain();
    const ElementType type = is_wide ? ElementType::f64 : plain.type;
    const Moves &own = moves_of_size(byte_size(plain.type)),
                &moves = moves_of_size(byte_size(type));
    const int64_t copies = sharing.copies();
    // The padding keeps the copies out of each other's cache lines.
    const int64_t size = windows_.reach(), step = size + 128;
    const Memory totals = allocate(copies * step * moves.bytes);
    const uint64_t identity = *identity_of(merging_op(), type);
    parallel_for(copies * step, kCyclesPerPiece, [&](int64_t begin, int64_t end) {
      moves.fill(moves.at(totals.get(), begin), &identity, end - begin);
    });

    const PlacedFold fold = find_placed_fold(plain.op, type, plain.type);
    share(indices, sharing, [&](int64_t copy, int64_t update, const Placement& where) {
      fold(moves.at(totals.get(), copy * step), own.at(updates, update), where);
    });

    const Primitive merge = find_primitive(isa_, merging_op(), type, type);
    parallel_for(size, kCyclesPerPiece / copies, [&](int64_t begin, int64_t end) {
      void *const all = moves.at(totals.get(), begin), *const old = own.at(target, begin);
      for (int64_t copy = 1; copy < copies; ++copy) {
        merge(all, all, moves.at(all, copy * step), nullptr, end - begin);
      }
      if (!is_wide) return merge(old, old, all, nullptr, end - begin);
#pragma omp simd
      for (int64_t i = 0; i < end - begin; ++i) {
        static_cast<float*>(old)[i] += static_cast<const double*>(all)[i];
      }
    });
  }

  Isa isa_;
  Combiner combiner_;
  Windows windows_;
};

}  // namespace
}  // namespace scattering

std::unique_ptr<Kernel> make_scatter(const proto::Scatter& spec, Isa isa) {
  return std::make_unique<scattering::Scatter>(spec, isa);
}

}  // namespace hlod
