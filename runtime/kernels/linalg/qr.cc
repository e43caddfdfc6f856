// The kernels for the QR factorisation, and for the product of its reflectors. Matrices are
// column-major.

#include <algorithm>
#include <array>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/linalg/kernels.h"
#include "runtime/kernels/linalg/reflectors.h"
#include "runtime/kernels/linalg/scaling.h"

namespace hlod {
namespace {

using namespace math;

/// A unit of work is one matrix of the batch.
template <class T>
class Qr final : public Kernel {
 public:
  explicit Qr(const proto::Matrices& spec) : rows_(spec.rows()), columns_(spec.columns()) {
    units_ = spec.batch();
    cycles_ = units_ * rows_ * columns_ * (std::min(rows_, columns_) / 4 + 8);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    const int64_t count = std::min(rows_, columns_);
    for (int64_t unit = begin; unit < end; ++unit) {
      T* a = static_cast<T*>(buffers[0]) + unit * rows_ * columns_;
      T* scales = static_cast<T*>(buffers[1]) + unit * count;
      // A band of columns stays in cache while all the earlier reflectors are applied to it.
      for (int64_t first = 0; first < columns_; first += kBand) {
        const int64_t last = std::min(first + kBand, columns_);
        // Scaling a column scales the same column of R, and changes no reflector.
        std::array<Scaling<T>, kBand> scalings;
        for (int64_t j = first; j < last; ++j) {
          scalings[j - first] = Scaling(a + j * rows_, rows_);
          scalings[j - first].apply(a + j * rows_, rows_);
        }
        for (int64_t i = 0; i < std::min(last, count); ++i) {
          T* v = a + i * rows_ + i;
          if (i >= first) scales[i] = make_reflector(v, rows_ - i);
          for (int64_t j = std::max(first, i + 1); j < last; ++j) {
            reflect(v, conjugate(scales[i]), a + j * rows_ + i, rows_ - i);
          }
        }
        for (int64_t j = first; j < last; ++j) {
          scalings[j - first].undo(a + j * rows_, std::min(j + 1, rows_));
        }
      }
    }
  }

 private:
  static constexpr int64_t kBand = 16;

  int64_t rows_, columns_;
};

/// A unit of work is one column of the product.
template <class T>
class HouseholderProduct final : public Kernel {
 public:
  explicit HouseholderProduct(const proto::Matrices& spec)
      : rows_(spec.rows()), columns_(spec.columns()), count_(spec.reflectors()) {
    units_ = spec.batch() * columns_;
    cycles_ = units_ * rows_ * (count_ / 4 + 1);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t matrix = unit / columns_;
      product_column(static_cast<const T*>(buffers[0]) + matrix * rows_ * columns_, rows_ + 1,
                     static_cast<const T*>(buffers[1]) + matrix * count_, count_, unit % columns_,
                     static_cast<T*>(buffers[2]) + unit * rows_, rows_);
    }
  }

 private:
  int64_t rows_, columns_, count_;
};

}  // namespace

std::unique_ptr<Kernel> make_qr(const proto::Matrices& spec) {
  checked_product("a QR factorisation", {spec.batch(), spec.rows(), spec.columns(),
                                         std::min(spec.rows(), spec.columns())});
  return make_typed<Qr>(spec);
}

std::unique_ptr<Kernel> make_householder_product(const proto::Matrices& spec) {
  checked_product("a product of reflectors",
                  {spec.batch(), spec.rows(), spec.columns(), spec.reflectors()});
  return make_typed<HouseholderProduct>(spec);
}

}  // namespace hlod
