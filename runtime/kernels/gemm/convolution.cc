// The convolution kernels. They read the input in place, and never build the matrix of patches
// (im2col).

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/gemm/dispatch.h"
#include "runtime/kernels/gemm/gemm.h"
#include "runtime/kernels/gemm/patches.h"
#include "runtime/kernels/gemm/products.h"
#include "runtime/kernels/gemm/window.h"

namespace hlod {
namespace gemm {
namespace {

/// Each feature group is one matrix product, of the group's input patches and its columns of the
/// filter.
template <class T>
class Convolution final : public Kernel {
 public:
  Convolution(const proto::Convolution& spec, const Routines<T>& routines, int threads)
      : group_inputs_(spec.features() / spec.groups()),
        window_(spec, group_inputs_),
        kernel_{nullptr, spec.output_features(), 1, window_.runs * window_.run_length,
                spec.output_features() / spec.groups()},
        packs_(window_.run_step >= kFarApart && kernel_.columns >= kFarApart),
        gemm_(routines, window_.rows, kernel_, spec.output_features(), Form::of(spec.factors()),
              packs_),
        groups_(spec.groups()),
        group_step_(spec.factors().panel_columns() == 0 ? kernel_.columns : gemm_.packed_size()) {
    window_.slice(gemm_.slice_depth(), gemm_.slice_depth() / window_.run_length);
    cycles_ = spec.groups() * (gemm_.cycles() + window_.rows * window_.runs * 2);
    grid_ = gemm_.grid(spec.groups(), threads);
    units_ = spec.groups() * grid_.units();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    Patches<T> patches(window_, Workspace<T>::of_this_thread(), packs_);
    grid_.for_each(begin, end, [&](int64_t group, Range rows, Range columns) {
      multiply(buffers, patches, group, rows, columns);
    });
  }

  /// A part is some of the output's positions, with all their features.
  void run_parts(void* const* buffers, int64_t begin, int64_t end, int64_t parts) const override {
    Patches<T> patches(window_, Workspace<T>::of_this_thread(), packs_);
    const int64_t each = window_.rows / parts;
    for (int64_t group = 0; group < groups_; ++group) {
      multiply(buffers, patches, group, {begin * each, end * each}, {0, kernel_.columns});
    }
  }

 private:
  void multiply(void* const* buffers, Patches<T>& patches, int64_t group, Range rows,
                Range columns) const {
    patches.read_from(static_cast<const T*>(buffers[0]) + group * group_inputs_);
    Matrix<T> kernel = kernel_;
    kernel.data = static_cast<const T*>(buffers[1]) + group * group_step_;
    T* output = static_cast<T*>(buffers[2]) + group * kernel.columns;
    gemm_.multiply(patches, kernel, nullptr, output, rows, columns, Workspace<T>::of_this_thread());
  }

  /// A kernel's gradient with this many features reads a cache line for each term, and has enough
  /// panels to share a copy.
  static constexpr int64_t kFarApart = 64;

  int64_t group_inputs_;
  Window window_;
  Matrix<T> kernel_;  ///< The filter of one group.
  bool packs_;
  Gemm<T> gemm_;
  int64_t groups_, group_step_;
  Grid grid_;
};

/// When each group has one input and one output feature, its matrix product is too narrow to
/// vectorise. So here the vectors run across the groups.
template <class T>
class DepthwiseConvolution final : public Kernel {
 public:
  DepthwiseConvolution(const proto::Convolution& spec, const Routines<T>& routines, int threads)
      : routines_(routines), features_(spec.features()), window_(spec, features_) {
    window_.slice(kMostDepth, kMostRuns);
    cycles_ = window_.rows * window_.runs * (divide_up(features_, routines.lanes) + 2);
    grid_ = {Split({0, window_.rows}, units_wanted(1, cycles_, threads)), Split({0, 1}, 1)};
    units_ = grid_.units();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    convolve(buffers, grid_.rows.span(begin, end - begin));
  }

  void run_parts(void* const* buffers, int64_t begin, int64_t end, int64_t parts) const override {
    const int64_t each = window_.rows / parts;
    convolve(buffers, {begin * each, end * each});
  }

 private:
  void convolve(void* const* buffers, Range rows) const {
    Patches<T> patches(window_, Workspace<T>::of_this_thread());
    patches.read_from(static_cast<const T*>(buffers[0]));
    const Split strips = Split::at_most(rows, kDepthwiseRows);
    RunningTotals<T> totals(static_cast<T*>(buffers[2]) + rows.begin * features_, features_,
                            rows.size(), features_);
    // Each slice adds to one piece of the features, and the pieces take turns.
    const int64_t pieces = window_.run_pieces.count(), period = kMostSummedSlices * pieces;
    for (int64_t slice = 0; slice < patches.slices(); ++slice) {
      if (slice > 0 && slice % period == 0) totals.take();
      patches.enter(slice);
      const int64_t first = patches.slice(slice).begin;
      Tile<T> tile{.b = static_cast<const T*>(buffers[1]) + first,
                   .b_step = features_,
                   .c_step = features_,
                   .accumulate = slice % period >= pieces};
      for (int64_t strip = 0; strip < strips.count(); ++strip) {
        patches.point(strips, strip, tile);
        tile.c = static_cast<T*>(buffers[2]) + strips.start(strip) * features_ + first % features_;
        routines_.depthwise[strips[strip].size() - 1](tile);
      }
    }
    totals.give_back();
  }

  const Routines<T>& routines_;
  int64_t features_;
  Window window_;
  Grid grid_;
};

void check_sizes(const proto::Convolution& spec) {
  constexpr std::string_view kWhat = "a convolution";
  int64_t inputs = checked_product(kWhat, {spec.batch(), spec.features()});
  int64_t products = checked_product(
      kWhat, {spec.batch(), spec.features() / spec.groups(), spec.output_features()});
  for (const auto& d : spec.spatial()) {
    inputs = checked_product(kWhat, {inputs, d.input()});
    products = checked_product(kWhat, {products, d.output(), d.kernel()});
    checked_product(kWhat, {d.kernel(), d.kernel_dilation()});
    checked_product(kWhat, {std::max(d.stride(), magnitude(d.padding_low()))});
  }
}

template <class T>
std::unique_ptr<Kernel> make(const proto::Convolution& spec, const Routines<T>& routines,
                             int threads) {
  const int64_t groups = spec.groups();
  const bool is_plain =
      spec.factors().terms() == proto::Factors::PLAIN && spec.factors().panel_columns() == 0;
  if (is_plain && groups > 1 && spec.features() == groups && spec.output_features() == groups) {
    return std::make_unique<DepthwiseConvolution<T>>(spec, routines, threads);
  }
  return std::make_unique<Convolution<T>>(spec, routines, threads);
}

}  // namespace
}  // namespace gemm

std::unique_ptr<Kernel> make_convolution(const proto::Convolution& spec, Isa isa, int threads) {
  if (std::min({spec.batch(), spec.features(), spec.output_features(), spec.groups()}) < 1) {
    refuse("a convolution has a size that is not positive");
  }
  if (spec.features() % spec.groups() != 0 || spec.output_features() % spec.groups() != 0) {
    refuse("a convolution's {} groups do not divide its {} input and {} output features",
           spec.groups(), spec.features(), spec.output_features());
  }
  gemm::check_sizes(spec);
  return gemm::with_routines(spec.type(), spec.factors().terms(), isa, [&](const auto& routines) {
    return gemm::make(spec, routines, threads);
  });
}

}  // namespace hlod
