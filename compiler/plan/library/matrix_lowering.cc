#include "compiler/plan/library/matrix_lowering.h"

#include <algorithm>

#include "compiler/ir/custom_calls.h"
#include "support/error.h"

namespace hlod::plan {
namespace {

/// Each problem of a batch is a unit of work, and so can be a part of a pipeline, while its
/// matrices have no more elements than this.
constexpr int64_t kLargestPipelinedMatrix = 32 * 32;

class MatrixLowering {
 public:
  MatrixLowering(const hlo::Computation& code, hlo::Id id) : code_(code), id_(id), in_(code[id]) {}

  LibraryCall run() && {
    proto::Kernel& spec = call_.kernel.spec;
    if (in_.op == hlo::Op::triangular_solve) {
      triangular_solve(*spec.mutable_triangular_solve());
    } else {
      custom_call(spec);
    }
    return std::move(call_);
  }

 private:
  enum class Order { by_rows, by_columns };

  void triangular_solve(proto::Matrices& spec) {
    using hlo::Attr;
    describe(spec, 1, Order::by_rows);
    spec.set_unit_diagonal(in_.attributes.number(Attr::unit_diagonal) != 0);
    spec.set_upper(in_.attributes.number(Attr::lower) == 0);
    spec.set_transposed(in_.attributes.number(Attr::transpose) !=
                        static_cast<int>(hlo::Transpose::none));
    spec.set_right_side(in_.attributes.number(Attr::left_side) == 0);
    call_.kernel.cycles = operand(1).elements() * (operand(0).dims.back() / 16 + 4);
    allow_pipelines(spec);
    call_.initial = {in_.operands[1]};
    call_.arguments = {{{in_.operands[0]}, call_.kernel.parts}, {{id_}, call_.kernel.parts}};
  }

  void custom_call(proto::Kernel& spec) {
    using enum hlo::CustomCallKind;
    switch (custom_call_of(in_).kind) {
      case cholesky:
        allow_pipelines(describe(*spec.mutable_cholesky(), 0, Order::by_rows));
        return update_operands();
      case lu:
        allow_pipelines(describe(*spec.mutable_lu(), 0, Order::by_rows));
        return update_operands();
      case tridiagonal_solve:
        describe(*spec.mutable_tridiagonal_solve(), 3, Order::by_rows);
        return update_operands();
      case qr: describe(*spec.mutable_qr(), 0, Order::by_columns); return update_operands();
      case eigh:
        describe(*spec.mutable_eigh(), 0, Order::by_columns)
            .set_upper(in_.attributes.number(hlo::Attr::config) == 0);
        return update_operands();
      case householder_product:
        describe(*spec.mutable_householder_product(), 0, Order::by_columns)
            .set_reflectors(operand(1).dims.back());
        return read_operands();
      case svd:
        describe(*spec.mutable_svd(), 0, Order::by_rows).set_with_vectors(in_.shape->is_tuple());
        return read_operands();
      default: fail(Fault::internal, "{} was not expanded", custom_call_of(in_).name);
    }
  }

  proto::Matrices& describe(proto::Matrices& spec, int number, Order order) {
    const hlo::Shape& shape = operand(number);
    const IntSpan matrix = IntSpan(shape.dims).last(2);
    spec.set_type(static_cast<uint32_t>(shape.element));
    spec.set_batch(shape.elements() / product(matrix));
    spec.set_rows(matrix[order == Order::by_columns ? 1 : 0]);
    spec.set_columns(matrix[order == Order::by_columns ? 0 : 1]);
    call_.kernel.cycles = shape.elements() * (std::min(matrix[0], matrix[1]) / 16 + 6);
    return spec;
  }

  void allow_pipelines(const proto::Matrices& spec) {
    if (std::ranges::all_of(in_.operands, [&](hlo::Id x) {
          return code_[x].shape->elements() <= spec.batch() * kLargestPipelinedMatrix;
        })) {
      call_.kernel.parts = spec.batch();
    }
  }

  /// The first results start as the operands.
  void update_operands() {
    call_.initial = in_.operands;
    write_results();
  }

  void read_operands() {
    for (const hlo::Id x : in_.operands) call_.arguments.push_back({{x}});
    write_results();
  }

  void write_results() {
    for (int i = 0; i < std::ssize(leaves(in_.shape)); ++i) {
      call_.arguments.push_back({{id_, i}, call_.kernel.parts});
    }
  }

  const hlo::Shape& operand(size_t number) const { return *code_[in_.operands[number]].shape; }

  const hlo::Computation& code_;
  hlo::Id id_;
  const hlo::Instruction& in_;
  LibraryCall call_;
};

}  // namespace

LibraryCall lower_matrix_call(const hlo::Computation& computation, hlo::Id id) {
  return MatrixLowering(computation, id).run();
}

}  // namespace hlod::plan
