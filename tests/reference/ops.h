// Declares the evaluator's function for each op, grouped by the file that defines it.
#pragma once

#include <memory>
#include <optional>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/module.h"
#include "tests/reference/array.h"

namespace hlod::reference {

using hlo::Attr;
using hlo::Op;

using SharedArrays = std::vector<std::shared_ptr<const Array>>;

/// A computation that an op applies to single elements, such as a reducer or a comparator.
struct ScalarFunction {
  /// Replaces the arguments with the results.
  std::function<void(Scalars&)> apply;
  /// This is set if the computation does nothing but apply one op to its two parameters.
  std::optional<Op> lone_op;
};

class Mailbox;

/// One execution of an instruction on arrays.
struct Step {
  const hlo::Instruction& instruction;
  SharedArrays operands;
  std::vector<ScalarFunction> callees;
  int replica;
  Mailbox& mailbox;

  int count() const { return static_cast<int>(operands.size()); }
  const Array& operand(int i) const { return *operands[i]; }
  const Ints& list(Attr attr) const { return instruction.attributes.list(attr); }
  int64_t number(Attr attr) const { return instruction.attributes.number(attr); }
  /// Returns the type of the result, or of its member `i` if it is a tuple.
  const ArrayType& result(int i = 0) const {
    return instruction.shape->is_tuple() ? *instruction.shape->members[i] : *instruction.shape;
  }
};

[[noreturn]] void refuse_to_evaluate(std::string_view what);

// elementwise.cc
/// Computes one element of the result of an op with the trait `hlo::elementwise`, or of `mulhi`.
Scalar element_of(const hlo::Instruction& instruction, std::span<const Scalar> operands);
Arrays elementwise(const Step& step);
Arrays map(const Step& step);
Arrays bitcast_convert(const Step& step);

// movement.cc
Arrays iota(const Step& step);
Arrays broadcast(const Step& step);
Arrays transpose(const Step& step);
Arrays slice(const Step& step);
Arrays reverse(const Step& step);
Arrays concatenate(const Step& step);
Arrays pad(const Step& step);
/// Maps `place` in a padded dimension back to an index in the original, or to nothing if it is
/// padding. The original has `size` elements, which lie `spacing` apart after `low` elements of
/// padding.
std::optional<int64_t> unpadded(int64_t place, int64_t low, int64_t spacing, int64_t size);
/// Returns the slice of `x` that begins at `starts` and has the dimensions `dims`.
Array box_of(const Array& x, const Ints& starts, const Ints& dims);
Array concatenated(const SharedArrays& pieces, int64_t dim);

// indexing.cc
Arrays dynamic_slice(const Step& step);
Arrays dynamic_update_slice(const Step& step);
Arrays gather(const Step& step);
Arrays scatter(const Step& step);

// reductions.cc
/// A running reduction of one or more arrays.
class Accumulator {
 public:
  explicit Accumulator(const ScalarFunction& reducer) : reducer_(reducer) {}
  void start(const Scalars& initial);
  void add(const Scalars& terms);
  const Scalars& finish();

 private:
  const ScalarFunction& reducer_;
  Scalars state_;
  bool is_wide_ = false;  ///< A plain sum or product of floats is held in `wide_`.
  Real wide_ = 0;
};

/// The window of a reduce-window, a select-and-scatter or a convolution.
class Window {
 public:
  explicit Window(const Step& step);
  /// Finds the element at `offset` in the window at `place`, and returns its row-major position in
  /// an operand of `dims`. Returns nothing if that element is padding.
  std::optional<int64_t> under(const Ints& place, const Ints& offset, const Ints& dims) const;

  const Ints& sizes;

 private:
  const Ints &strides_, &low_, &window_dilation_, &base_dilation_;
};

Arrays reduce(const Step& step);
Arrays reduce_window(const Step& step);
Arrays select_and_scatter(const Step& step);

// products.cc
Arrays dot(const Step& step);
Arrays convolution(const Step& step);

// sorting.cc
/// Visits each run of an array along `dim`, as the row-major positions of its elements.
void for_each_row(const Ints& dims, int64_t dim, const std::function<void(const Ints&)>& visit);
Arrays sort(const Step& step);
Arrays top_k(const Step& step, bool largest);

// batch_norm.cc
Arrays batch_norm_inference(const Step& step);
Arrays batch_norm_training(const Step& step);
Arrays batch_norm_grad(const Step& step);

// transforms.cc
Arrays fft(const Step& step);
Arrays cholesky(const Step& step);
Arrays triangular_solve(const Step& step);

// random.cc
Arrays rng_bit_generator(const Step& step);
Arrays stochastic_convert(const Step& step);

// attention.cc
Arrays attention(const Step& step);

// custom_calls.cc
Arrays custom_call(const Step& step);

// collectives.cc
Arrays collective(const Step& step);

}  // namespace hlod::reference
