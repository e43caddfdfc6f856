#include "compiler/plan/library/library_lowering.h"

#include "compiler/ir/attention.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/plan/fusion/scalar_lowering.h"
#include "compiler/plan/library/attention_lowering.h"
#include "compiler/plan/library/matrix_lowering.h"
#include "compiler/plan/library/product_lowering.h"
#include "support/error.h"

namespace hlod::plan {
namespace {

using hlo::Attr;
using hlo::Id;
using hlo::Op;

class Lowering {
 public:
  Lowering(const hlo::Module& module, const hlo::Computation& code, Id id)
      : module_(module), code_(code), id_(id), in_(code[id]) {}

  LibraryCall run() && {
    proto::Kernel& spec = call_.kernel.spec;
    switch (in_.op) {
      case Op::dot:
      case Op::ragged_dot:
      case Op::convolution: return lower_product(code_, id_);
      case Op::scatter: scatter(*spec.mutable_scatter()); break;
      case Op::sort: sort(*spec.mutable_sort()); break;
      case Op::topk: top_k(*spec.mutable_top_k()); break;
      case Op::select_and_scatter: select_and_scatter(*spec.mutable_select_and_scatter()); break;
      case Op::bitcast_convert: reinterpret(*spec.mutable_copy()); break;
      case Op::fft: fft(*spec.mutable_fft()); break;
      case Op::triangular_solve:
      case Op::custom_call:
        return is_attention(in_) ? lower_attention(code_, id_) : lower_matrix_call(code_, id_);
      default: fail(Fault::internal, "{} was not expanded", info(in_.op).name);
    }
    return std::move(call_);
  }

 private:
  void scatter(proto::Scatter& spec) {
    const int arrays = static_cast<int>(in_.operands.size() / 2);
    const Ints& target = operand(0).dims;
    const Ints& updates = operand(arrays + 1).dims;
    const Ints target_strides = row_major_strides(target);
    const Ints update_strides = row_major_strides(updates);
    const int64_t vector_dim = in_.attributes.number(Attr::index_vector_dim);
    Ints indices = operand(arrays).dims;
    if (vector_dim == std::ssize(indices)) indices.push_back(1);
    const Ints index_strides = row_major_strides(indices);
    const auto describe = [&](proto::Scatter::Axis& axis, int64_t update_dim) -> auto& {
      axis.set_extent(updates[update_dim]);
      axis.set_update_stride(update_strides[update_dim]);
      return axis;
    };

    const Ints& batching = list(Attr::operand_batching_dims);
    const Ints index_dims = other_dims(std::ssize(indices), Ints{vector_dim});
    const Ints position_dims = other_dims(std::ssize(updates), list(Attr::window_dims));
    for (size_t i = 0; i < position_dims.size(); ++i) {
      proto::Scatter::Axis& axis = describe(*spec.add_positions(), position_dims[i]);
      axis.set_index_stride(index_strides[index_dims[i]]);
      for (size_t j = 0; j < batching.size(); ++j) {
        if (list(Attr::index_batching_dims)[j] != index_dims[i]) continue;
        axis.set_target_stride(target_strides[batching[j]]);
      }
    }
    Ints window(target.size(), 1);
    const Ints spanned =
        other_dims(std::ssize(target), joined({list(Attr::collapsed_dims), batching}));
    for (size_t i = 0; i < spanned.size(); ++i) {
      const int64_t update_dim = list(Attr::window_dims)[i];
      window[spanned[i]] = updates[update_dim];
      if (updates[update_dim] == 1) continue;
      describe(*spec.add_window(), update_dim).set_target_stride(target_strides[spanned[i]]);
    }
    for (int64_t i = 0; i < std::ssize(list(Attr::index_map)); ++i) {
      const int64_t dim = list(Attr::index_map)[i];
      proto::Scatter::Component& component = *spec.add_components();
      component.set_index_offset(i * index_strides[vector_dim]);
      component.set_largest(target[dim] - window[dim]);
      component.set_target_stride(target_strides[dim]);
    }
    spec.set_narrow_indices(operand(arrays).element == ElementType::s32);
    function(*spec.mutable_combine(), 0);
    call_.kernel.cycles = product(updates);
    update_in_place(arrays, 1);
    for (const Id read : std::span(in_.operands).subspan(arrays))
      call_.arguments.push_back({{read}});
  }

  void sort(proto::Sort& spec) {
    const IntSpan dims = operand(0).dims;
    const int64_t dim = in_.attributes.number(Attr::dimensions);
    spec.set_outer(product(dims.first(dim)));
    spec.set_length(dims[dim]);
    spec.set_inner(product(dims.subspan(dim + 1)));
    for (size_t i = 0; i < in_.operands.size(); ++i) {
      spec.add_types(static_cast<uint32_t>(operand(i).element));
    }
    function(*spec.mutable_less(), 0);
    call_.kernel.parts = spec.outer();
    call_.kernel.cycles = product(dims) * 10;
    update_in_place(static_cast<int>(in_.operands.size()), spec.outer());
  }

  void top_k(proto::TopK& spec) {
    spec.set_type(static_cast<uint32_t>(operand(0).element));
    spec.set_length(operand(0).dims.back());
    spec.set_rows(operand(0).elements() / spec.length());
    spec.set_k(in_.attributes.number(Attr::k));
    spec.set_largest(in_.attributes.number(Attr::largest) != 0);
    call_.kernel.parts = spec.rows();
    call_.kernel.cycles = spec.rows() * (spec.length() / 4 + 200 * spec.k());
    call_.arguments = {
        {{in_.operands[0]}, spec.rows()}, {{id_, 0}, spec.rows()}, {{id_, 1}, spec.rows()}};
  }

  /// Expansion has made the third operand the whole initial result.
  void select_and_scatter(proto::SelectAndScatter& spec) {
    for (int d = 0; d < in_.shape->rank(); ++d) {
      proto::SelectAndScatter::Dimension& dim = *spec.add_dims();
      dim.set_operand(operand(0).dims[d]);
      dim.set_source(operand(1).dims[d]);
      dim.set_window(list(Attr::window_size)[d]);
      dim.set_stride(list(Attr::window_stride)[d]);
      dim.set_padding_low(list(Attr::padding_low)[d]);
    }
    function(*spec.mutable_select(), 0);
    function(*spec.mutable_scatter(), 1);
    call_.kernel.cycles = operand(1).elements() * product(list(Attr::window_size));
    call_.initial = {in_.operands[2]};
    call_.arguments = {{{in_.operands[0]}}, {{in_.operands[1]}}, {{id_}}};
  }

  void reinterpret(proto::Copy& spec) {
    spec.set_bytes(in_.shape->bytes());
    call_.arguments = {{{in_.operands[0]}}, {{id_}}};
  }

  void fft(proto::Fft& spec) {
    using enum hlo::FftType;
    const auto type = static_cast<hlo::FftType>(in_.attributes.number(Attr::fft_type));
    const IntSpan dims = in_.shape->dims;
    const int64_t dim = in_.attributes.number(Attr::index);
    spec.set_real(type == rfft || type == irfft);
    spec.set_inverse(type == ifft || type == irfft);
    spec.set_type(static_cast<uint32_t>(spec.inverse() ? operand(0).element : in_.shape->element));
    spec.set_outer(product(dims.first(dim)));
    spec.set_length(in_.attributes.number(Attr::fft_length) / (spec.real() ? 2 : 1));
    spec.set_inner(product(dims.subspan(dim + 1)));
    call_.kernel.cycles = product(dims) * 8;
    call_.arguments = {{{in_.operands[0]}}, {{id_}}};
  }

  void update_in_place(int arrays, int64_t parts) {
    for (int i = 0; i < arrays; ++i) {
      call_.initial.push_back(in_.operands[i]);
      call_.arguments.push_back({{id_, i}, parts});
    }
  }

  void function(proto::Function& spec, int callee) const {
    encode(lower_function(module_, module_.computations[in_.calls[callee]]), *spec.mutable_body());
  }

  const hlo::Shape& operand(size_t number) const { return *code_[in_.operands[number]].shape; }
  const Ints& list(Attr attr) const { return in_.attributes.list(attr); }

  const hlo::Module& module_;
  const hlo::Computation& code_;
  Id id_;
  const hlo::Instruction& in_;
  LibraryCall call_;
};

}  // namespace

LibraryCall lower_library_call(const hlo::Module& module, const hlo::Computation& computation,
                               Id id) {
  return Lowering(module, computation, id).run();
}

}  // namespace hlod::plan
