#include "compiler/plan/library/product_lowering.h"

#include "compiler/ir/dim_lists.h"
#include "compiler/plan/calls.h"
#include "compiler/plan/fusion/indexer.h"

namespace hlod::plan {
namespace {

using hlo::Attr;

/// Multiply-adds per cycle, to weigh products against other kernels.
constexpr int64_t kProductRate = 16;

class ProductLowering {
 public:
  ProductLowering(const hlo::Computation& code, hlo::Id id) : code_(code), id_(id), in_(code[id]) {}

  LibraryCall run() && {
    proto::Kernel& spec = call_.kernel.spec;
    switch (in_.op) {
      case hlo::Op::dot: matmul(*spec.mutable_matmul()); break;
      case hlo::Op::ragged_dot: ragged_matmul(*spec.mutable_ragged_matmul()); break;
      default: convolution(*spec.mutable_convolution());
    }
    return std::move(call_);
  }

 private:
  /// Describes the two operands, and makes them the first arguments.
  void factors(proto::Matmul& spec) {
    const Ints& dims = operand(0).dims;
    const size_t rows = dims.size() - 2;
    spec.set_type(static_cast<uint32_t>(in_.shape->element));
    spec.mutable_batch()->Add(dims.begin(), dims.end() - 2);
    spec.set_m(dims[rows]);
    spec.set_n(in_.shape->dims.back());
    spec.set_k(dims.back() / terms_per_word(0));
    for (const int side : {0, 1}) {
      const bool is_dense = side == 1 && is_packed();
      StridedView view = is_dense
                             ? StridedView{in_.operands[1], 0, row_major_strides(operand(1).dims)}
                             : as_strided(code_, in_.operands[side]);
      auto& [source, offset, strides] = view;
      const IntSpan split = IntSpan(dims).first(side == 0 && is_packed() ? rows + 1 : rows);
      call_.arguments.push_back(
          {{source}, local_parts(split, strides, code_[source].shape->elements())});

      // The terms of a word are neighbours, and so are the words.
      const int64_t terms = terms_per_word(side);
      if (terms > 1) {
        const auto summed = static_cast<int64_t>(side == 0 ? rows + 1 : rows);
        if (!view.lies_in_words(summed, terms)) {
          fail(Fault::internal, "a narrow factor of a product does not lie in whole words");
        }
        strides[summed] = terms;
      }
      for (int64_t& stride : strides) stride /= terms;
      proto::Matmul::Operand& matrix = side == 0 ? *spec.mutable_a() : *spec.mutable_b();
      matrix.set_offset(offset / terms);
      matrix.mutable_batch_strides()->Add(strides.begin(), strides.begin() + rows);
      matrix.set_row_stride(strides[strides.size() - 2]);
      matrix.set_column_stride(strides.back());
    }
  }

  void matmul(proto::Matmul& spec) {
    factors(spec);
    describe_form(spec);
    const int64_t batch = in_.shape->elements() / (spec.m() * spec.n());
    if (!is_packed() || !split_by_rows(batch, spec.m())) call_.kernel.parts = batch;
    call_.kernel.cycles = in_.shape->elements() * spec.k() / kProductRate;
    call_.arguments.push_back({{id_}, call_.kernel.parts});
  }

  void ragged_matmul(proto::RaggedMatmul& spec) {
    factors(*spec.mutable_product());
    spec.set_cuts_terms(in_.attributes.number(Attr::index) != 0);
    const proto::Matmul& each = spec.product();
    call_.kernel.cycles = operand(0).elements() / each.batch(0) * each.n() / kProductRate;
    call_.arguments = {
        {call_.arguments[0].value}, {call_.arguments[1].value}, {{in_.operands[2]}}, {{id_}}};
  }

  void convolution(proto::Convolution& spec) {
    const Ints input = picked(operand(0).dims, list(Attr::input_dims));
    const Ints output = picked(in_.shape->dims, list(Attr::output_dims));
    spec.set_type(static_cast<uint32_t>(in_.shape->element));
    spec.set_batch(input.front());
    spec.set_features(input.back() / terms_per_word(0));
    spec.set_output_features(output.back());
    spec.set_groups(in_.attributes.number(Attr::feature_groups));
    spec.set_features_first(list(Attr::input_dims).front() != 0);
    describe_form(spec);
    for (size_t d = 0; d + 2 < output.size(); ++d) {
      proto::Convolution::Dimension& dim = *spec.add_spatial();
      dim.set_input(input[d + 1]);
      dim.set_kernel(list(Attr::window_size)[d]);
      dim.set_output(output[d + 1]);
      dim.set_stride(list(Attr::window_stride)[d]);
      dim.set_padding_low(list(Attr::padding_low)[d]);
      dim.set_input_dilation(list(Attr::base_dilation)[d]);
      dim.set_kernel_dilation(list(Attr::window_dilation)[d]);
    }
    const int64_t depth = product(list(Attr::window_size)) * spec.features() / spec.groups();
    call_.kernel.cycles = in_.shape->elements() * depth / kProductRate;

    const bool is_depthwise = spec.groups() > 1 && spec.groups() == spec.output_features();
    const bool splits = (is_packed() || is_depthwise) &&
                        split_by_rows(1, in_.shape->elements() / spec.output_features());
    call_.arguments = {{{in_.operands[0]}, splits ? spec.batch() : 1},
                       {{in_.operands[1]}},
                       {{id_}, call_.kernel.parts}};
  }

  /// Lets a pipeline take the result a few rows at a time, so that the ops that follow find them in
  /// cache. Every round reads the whole right factor, so it needs rows enough to hide that.
  bool split_by_rows(int64_t batch, int64_t rows) {
    const bool stays_in_cache = operand(1).bytes() / batch <= int64_t{512} << 10;
    const int64_t rounds = batch * (rows / (stays_in_cache ? 24 : 48));
    // The longer the rounds, the more of them it takes to keep all threads busy to the end.
    if (rounds < (stays_in_cache ? 8 : 16)) return false;
    call_.kernel.parts = batch * rows;
    call_.kernel.most_rounds = rounds;
    return true;
  }

  void describe_form(auto& spec) const {
    const int64_t terms = in_.attributes.number(Attr::terms);
    if (terms == proto::Factors::PLAIN && !is_packed()) return;
    spec.mutable_factors()->set_terms(static_cast<proto::Factors::Terms>(terms));
    spec.mutable_factors()->set_panel_columns(in_.attributes.number(Attr::panel_columns));
  }

  /// A narrow factor is either an array of words, or is still of its own type and read as words. A
  /// GPU reads single terms.
  int64_t terms_per_word(int side) const {
    const int64_t terms = in_.attributes.number(Attr::terms);
    if (terms == proto::Factors::BF16 || terms == proto::Factors::F16) return 1;
    return byte_size(in_.shape->element) / byte_size(operand(side).element);
  }

  bool is_packed() const { return in_.attributes.number(Attr::panel_columns) != 0; }
  const hlo::Shape& operand(size_t number) const { return *code_[in_.operands[number]].shape; }
  const Ints& list(Attr attr) const { return in_.attributes.list(attr); }

  const hlo::Computation& code_;
  hlo::Id id_;
  const hlo::Instruction& in_;
  LibraryCall call_;
};

}  // namespace

LibraryCall lower_product(const hlo::Computation& computation, hlo::Id id) {
  return ProductLowering(computation, id).run();
}

}  // namespace hlod::plan
