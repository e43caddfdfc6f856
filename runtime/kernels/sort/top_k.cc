// The top-k kernel. It scans each row while it keeps a heap of the best k elements so far. Soon few
// elements beat the worst of those, so a vector comparison skips whole blocks.

#include <algorithm>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod {
namespace {

/// A unit of work is a row.
template <class Bits>
class TopK final : public Kernel {
 public:
  TopK(const proto::TopK& spec, const TypeInfo& type)
      : length_(spec.length()),
        k_(spec.k()),
        if_negative_(type.kind == TypeKind::floating ? kSign - 1 : 0),
        flips_((type.kind == TypeKind::floating || type.kind == TypeKind::signed_int ? kSign : 0) ^
               (spec.largest() ? 0 : ~Bits{0})) {
    units_ = spec.rows();
    cycles_ = units_ * (length_ / 4 + 200 * k_);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    std::vector<Candidate> best(k_);
    for (int64_t unit = begin; unit < end; ++unit) {
      const Bits* row = static_cast<const Bits*>(buffers[0]) + unit * length_;
      choose(row, best);
      for (int64_t i = 0; i < k_; ++i) {
        static_cast<Bits*>(buffers[1])[unit * k_ + i] = row[best[i].position];
        static_cast<int32_t*>(buffers[2])[unit * k_ + i] = best[i].position;
      }
    }
  }

 private:
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr int32_t kBlock = 32;

  struct Candidate {
    Bits rank;
    int32_t position;
    /// The better candidate sorts first.
    bool operator<(const Candidate& other) const {
      return rank != other.rank ? rank > other.rank : position < other.position;
    }
  };

  /// Maps an element to a number that is higher for a better one.
  Bits rank(Bits x) const { return x ^ (if_negative_ & -(x / kSign)) ^ flips_; }

  /// Returns the start of the first block from `at` on that has a rank above `worst`, or that is
  /// incomplete.
  int64_t skip(const Bits* row, int64_t at, Bits worst) const {
    with_widest_vectors([&] {
      for (; at + kBlock <= length_; at += kBlock) {
        Bits any = 0;
#pragma GCC unroll 1
        for (int64_t i = 0; i < kBlock; ++i) any |= rank(row[at + i]) > worst;
        if (any) return;
      }
    });
    return at;
  }

  void choose(const Bits* row, std::vector<Candidate>& best) const {
    for (int32_t i = 0; i < k_; ++i) best[i] = {rank(row[i]), i};
    std::make_heap(best.begin(), best.end());
    for (int64_t at = k_; at < length_;) {
      at = skip(row, at, best.front().rank);
      for (const int64_t end = std::min(at + kBlock, length_); at < end; ++at) {
        if (rank(row[at]) <= best.front().rank) continue;
        std::pop_heap(best.begin(), best.end());
        best.back() = {rank(row[at]), static_cast<int32_t>(at)};
        std::push_heap(best.begin(), best.end());
      }
    }
    std::sort_heap(best.begin(), best.end());
  }

  int64_t length_, k_;
  Bits if_negative_, flips_;
};

}  // namespace

std::unique_ptr<Kernel> make_top_k(const proto::TopK& spec) {
  const std::optional<ElementType> type = type_numbered(spec.type());
  if (!type || spec.k() < 1 || spec.k() > spec.length() || spec.length() > INT32_MAX) {
    refuse("the executable is damaged: a top-k has no type, or takes {} of {}", spec.k(),
           spec.length());
  }
  checked_product("a top-k", {spec.rows(), spec.length(), 256});
  switch (info(*type).bits) {
    case 16: return std::make_unique<TopK<uint16_t>>(spec, info(*type));
    case 32: return std::make_unique<TopK<uint32_t>>(spec, info(*type));
    case 64: return std::make_unique<TopK<uint64_t>>(spec, info(*type));
    default: refuse("the executable is damaged: there is no top-k of {}", info(*type).name);
  }
}

}  // namespace hlod
