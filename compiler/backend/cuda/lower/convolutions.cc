// Convolutions. A large one goes to cuDNN, or else becomes a product of its input's patches and its
// kernel (im2col). A small or thin one becomes a nest, which can join its neighbours.

#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/plan/calls.h"

namespace hlod::cuda {
namespace {

/// Groups with fewer outputs would read each patch too seldom to repay making it.
constexpr int64_t kNarrowestGroup = 8;
constexpr int64_t kMostPatchBytes = int64_t{256} << 20;

/// Gives a convolution along a line a second spatial dimension, of size 1.
proto::Convolution as_planar(proto::Convolution spec) {
  if (spec.spatial_size() != 1) return spec;
  proto::Convolution::Dimension& unit = *spec.add_spatial();
  unit.set_input(1);
  unit.set_kernel(1);
  unit.set_output(1);
  unit.set_stride(1);
  unit.set_input_dilation(1);
  unit.set_kernel_dilation(1);
  return spec;
}

class Convolver {
 public:
  Convolver(Lowering& out, const proto::Convolution& spec, Buffers buffers)
      : out_(out),
        spec_(spec),
        buffers_(buffers),
        type_(static_cast<ElementType>(spec.type())),
        rank_(spec.spatial_size()),
        features_(spec.features() / spec.groups()),
        outputs_(spec.output_features() / spec.groups()) {
    for (const proto::Convolution::Dimension& dim : spec.spatial()) {
      positions_.push_back(dim.output());
      taps_.push_back(dim.kernel());
      is_pointwise_ &= dim.kernel() == 1 && dim.stride() == 1 && dim.padding_low() == 0 &&
                       dim.input_dilation() == 1 && dim.output() == dim.input();
    }
    taps_.push_back(features_);
  }

  void run() {
    const double multiplies =
        static_cast<double>(spec_.batch() * product(positions_) * spec_.output_features()) *
        product(taps_);
    if (multiplies < kFewestMultiplies || (spec_.groups() > 1 && outputs_ < kNarrowestGroup)) {
      return directly();
    }
    if (is_pointwise_ && spec_.groups() == 1)
      return multiply(buffers_[0], spec_.batch() * product(positions_), buffers_[2]);
    proto::Convolution planar = as_planar(spec_);
    if (!suits_cudnn(planar)) return through_patches();

    // Only the runtime knows whether cuDNN is there. Both ways go in a block of their own, which it
    // leaves after the first that works.
    call_cudnn(std::move(planar));
    through_patches();
    out_.steps = {{.kind = Step::Kind::loop,
                   .uses = {{buffers_[0]}, {buffers_[1]}, {buffers_[2], true}},
                   .blocks = {{}, std::move(out_.steps)},
                   .trips = 1}};
  }

 private:
  void call_cudnn(proto::Convolution planar) {
    const int64_t terms = product(taps_), outputs = spec_.output_features();
    const BufferId filters = add_buffer(out_.plan, outputs * terms * byte_size(type_));
    CallBuilder transpose(Ints{outputs, terms});
    transpose.write(filters, transpose.strided(Ints{terms, 1}),
                    transpose.read(type_, buffers_[1], transpose.strided(Ints{1, outputs})));
    out_.add(transpose);
    plan::Kernel kernel{.name = out_.tf32 ? kTf32Convolution : "convolution"};
    *kernel.spec.mutable_convolution() = std::move(planar);
    out_.steps.push_back(plan::CallMaker(out_.plan).library(
        std::move(kernel), {{buffers_[0]}, {filters}, {buffers_[2], true}}, 1));
  }

  /// Takes a few images at a time, or else a few rows of one, to bound the memory of the patches.
  void through_patches() {
    const int64_t rows = rank_ > 0 ? positions_[0] : 1;
    const int64_t row_bytes =
        spec_.groups() * product(positions_) / rows * product(taps_) * byte_size(type_);
    const int64_t rows_at_once = std::clamp<int64_t>(kMostPatchBytes / row_bytes, 1, rows);
    const int64_t at_once =
        std::clamp<int64_t>(kMostPatchBytes / row_bytes / rows, 1, spec_.batch());
    for (int64_t first = 0; first < spec_.batch(); first += at_once) {
      for (int64_t row = 0; row < rows; row += rows_at_once) {
        Ints positions = positions_;
        if (rank_ > 0) positions[0] = std::min(rows_at_once, rows - row);
        through_patches(first, std::min(at_once, spec_.batch() - first), row, positions);
      }
    }
  }

  void directly() {
    const Ints dims = joined({{spec_.batch()}, positions_, {spec_.groups(), outputs_}});
    const int group = rank_ + 1, first_tap = rank_ + 3;
    CallBuilder builder(dims, taps_);
    const NodeId x = input(builder, builder.along(0), 1, first_tap, group);
    const Address weight =
        builder.strided(row_major_strides(taps_), first_tap) * spec_.output_features() +
        builder.strided(Ints{outputs_, 1}, group);
    const NodeId term =
        builder.apply(ScalarOp::multiply, x, builder.read(type_, buffers_[1], weight));
    builder.write_total(buffers_[2], builder.strided(row_major_strides(dims)), builder.sum(term));
    out_.add(builder);
  }

  void through_patches(int64_t first, int64_t images, int64_t first_row, const Ints& positions) {
    const Ints dims = joined({{spec_.groups(), images}, positions, taps_});
    const BufferId patches = add_buffer(out_.plan, product(dims) * byte_size(type_));
    CallBuilder gather(dims);
    gather.write(patches, gather.strided(row_major_strides(dims)),
                 input(gather, gather.along(1) + gather.fixed(first), 2, rank_ + 2, 0, first_row));
    out_.add(gather);
    const int64_t rows = images * product(positions);
    if (spec_.groups() == 1 && rows == spec_.batch() * product(positions_))
      return multiply(patches, rows, buffers_[2]);

    const int64_t rows_before = first * product(positions_) +
                                (rank_ > 0 ? first_row * product(positions) / positions[0] : 0);
    const BufferId piece = add_buffer(out_.plan, rows * spec_.output_features() * byte_size(type_));
    multiply(patches, rows, piece);
    CallBuilder place(Ints{rows, spec_.groups(), outputs_});
    place.write(buffers_[2],
                place.strided(Ints{spec_.output_features(), outputs_, 1}) +
                    place.fixed(rows_before * spec_.output_features()),
                place.read(type_, piece, place.strided(Ints{outputs_, rows * outputs_, 1})));
    out_.add(place);
  }

  void multiply(BufferId patches, int64_t rows, BufferId result) {
    proto::Matmul spec;
    spec.set_type(spec_.type());
    spec.add_batch(spec_.groups());
    spec.set_m(rows);
    spec.set_n(outputs_);
    spec.set_k(product(taps_));
    *spec.mutable_a() = matrix_of(0, spec.m() * spec.k(), spec.k(), 1);
    *spec.mutable_b() = matrix_of(0, outputs_, spec_.output_features(), 1);
    lower_matmul(out_, std::move(spec), {{patches, buffers_[1], result}});
  }

  /// The input element under one position of the kernel, or zero in the padding. Three
  /// arguments say which of the builder's dimensions are which.
  NodeId input(CallBuilder& builder, Address at, int first_position, int first_tap, int group,
               int64_t first_row = 0) const {
    NodeId is_there = builder.truth();
    for (int d = 0; d < rank_; ++d) {
      const proto::Convolution::Dimension& dim = spec_.spatial(d);
      Address along = builder.along(first_position + d) * dim.stride() +
                      builder.along(first_tap + d) * dim.kernel_dilation() +
                      builder.fixed((d == 0 ? first_row * dim.stride() : 0) - dim.padding_low());
      const int64_t last = (dim.output() - 1) * dim.stride() +
                           (dim.kernel() - 1) * dim.kernel_dilation() - dim.padding_low();
      if (dim.padding_low() > 0 || last >= dim.input() || dim.input_dilation() > 1) {
        NodeId x = builder.number(along);
        NodeId is_inside = builder.is_below(x, (dim.input() - 1) * dim.input_dilation() + 1);
        if (dim.input_dilation() > 1) {
          const NodeId rest = builder.apply_with(ScalarOp::remainder, x, dim.input_dilation());
          is_inside = builder.both(is_inside, builder.apply_with(ScalarOp::equal, rest, 0));
          x = builder.apply_with(ScalarOp::divide, x, dim.input_dilation());
        }
        along = builder.term(builder.select(is_inside, x, builder.number(0)));
        is_there = builder.both(is_there, is_inside);
      }
      at = at * dim.input() + along;
    }
    at =
        at * spec_.features() + builder.along(group) * features_ + builder.along(first_tap + rank_);
    return builder.select(is_there, builder.read(type_, buffers_[0], at), builder.bits(type_, 0));
  }

  Lowering& out_;
  const proto::Convolution& spec_;
  Buffers buffers_;
  ElementType type_;
  int rank_;
  int64_t features_, outputs_;  ///< These count one group's features.
  /// The output's spatial extents, and the kernel's followed by the features.
  Ints positions_, taps_;
  bool is_pointwise_ = true;
};

}  // namespace

bool suits_cudnn(const proto::Convolution& spec) {
  int64_t input = spec.batch() * spec.features(), output = spec.batch() * spec.output_features();
  int64_t kernel = spec.features() * spec.output_features();
  for (const proto::Convolution::Dimension& dim : spec.spatial()) {
    const int64_t padded = dim.input() + 2 * dim.padding_low();
    const int64_t room = padded - (dim.kernel() - 1) * dim.kernel_dilation() - 1;
    if (dim.input_dilation() != 1 || dim.padding_low() < 0 || room < 0 ||
        room / dim.stride() + 1 != dim.output() ||
        std::max({padded, dim.stride(), dim.kernel_dilation()}) > kLargestLibrarySize) {
      return false;
    }
    input *= dim.input();
    kernel *= dim.kernel();
    output *= dim.output();
  }
  return spec.spatial_size() == 2 && std::max({input, kernel, output}) <= kLargestLibrarySize;
}

void lower_convolution(Lowering& out, const proto::Convolution& spec, Buffers buffers) {
  Convolver(out, spec, buffers).run();
}

}  // namespace hlod::cuda
