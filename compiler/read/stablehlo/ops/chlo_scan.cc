// chlo.scan runs its region once for each index of one dimension of its inputs. The region takes a
// slice of each input and the carries, and returns a slice of each output and the next carries.
// It becomes a while loop.

#include <limits>

#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

/// The loop's state is the operands, then the outputs, and last the number of steps taken. Inputs
/// and outputs have the scanned dimension first, so that each step moves contiguous memory.
class ScanLoop {
 public:
  explicit ScanLoop(OpImport& in)
      : in_(in), dim_(in.integer("dimension")), operands_(std::ssize(in.operands())) {
    const mlir::ValueRange arguments = in.region(0).arguments;
    if (arguments.size != operands_) refuse("its region should take {} arguments", operands_);
    // The inputs come first, and are told from the carries by the dimension that they lose.
    while (inputs_ < operands_ &&
           std::ssize(in.importer().context().type_of(arguments[inputs_]).dims) <
               in.array_shape(in.operand(inputs_)).rank()) {
      ++inputs_;
    }
    outputs_ = in.result_count() - (operands_ - inputs_);
    if (outputs_ < 0) refuse("it should have a result for each carry");
  }

  Ids import() {
    Ids state = in_.operands();
    for (int i = 0; i < inputs_; ++i) state[i] = scanned_first(state[i]);
    length_ = inputs_ > 0 ? in_.shape(state[0]).dims[0] : in_.integer("scan_dim_size");
    for (int i = 0; i < outputs_; ++i) {
      const Shape& output = *in_.result_shape(i);
      state.push_back(scanned_first(in_.splat(output.element, output.dims, 0)));
    }
    for (int i = 0; i < std::ssize(state); ++i) {
      if ((i < inputs_ || i >= operands_) && in_.shape(state[i]).dims[0] != length_) {
        refuse("its inputs and outputs differ in the size of dimension {}", dim_);
      }
    }
    if (length_ < 0 || length_ > std::numeric_limits<int>::max())
      refuse("its length is out of range");
    state.push_back(in_.splat(ElementType::s32, {}, 0));
    if (length_ > 0) {
      const Id start = in_.tuple(state);
      const Shape* shape = &in_.shape(start);
      state =
          in_.members(in_.add(Op::while_loop, shape, {start}, {}, {condition(shape), step(shape)}));
    }
    Ids results;
    for (int i = 0; i < outputs_; ++i) {
      const Id output = state[operands_ + i];
      results.push_back(in_.transpose(output, inverse(order_of(output))));
    }
    results.insert(results.end(), state.begin() + inputs_, state.begin() + operands_);
    return results;
  }

 private:
  Ints order_of(Id x) const {
    const int rank = in_.array_shape(x).rank();
    if (dim_ < 0 || dim_ >= rank) refuse("{} has no dimension {}", to_string(in_.shape(x)), dim_);
    return joined({{dim_}, other_dims(rank, Ints{dim_})});
  }
  Id scanned_first(Id x) const { return in_.transpose(x, order_of(x)); }
  static Id number(Emitter& emit, int64_t value) {
    return emit.splat(ElementType::s32, {}, static_cast<int>(value));
  }

  ComputationId condition(const Shape* shape) const {
    Body body = in_.importer().open_body();
    Emitter emit(in_.builder(), body.computation, in_.origin());
    const Id state = in_.importer().add_argument(body, shape, in_.origin());
    const Id steps = emit.member(state, shape->members.size() - 1);
    body.results = {emit.compare(steps, hlo::Direction::lt, number(emit, length_))};
    return in_.importer().finish(std::move(body), in_.origin());
  }

  ComputationId step(const Shape* shape) const {
    Body body = in_.importer().open_body();
    Emitter emit(in_.builder(), body.computation, in_.origin());
    Ids state = emit.members(in_.importer().add_argument(body, shape, in_.origin()));
    const Id index = in_.flag("is_reverse")
                         ? emit.apply(Op::subtract, {number(emit, length_ - 1), state.back()})
                         : state.back();
    const auto with_starts = [&](Ids arrays) {
      const int rank = emit.shape(arrays[0]).rank();
      arrays.push_back(index);
      arrays.insert(arrays.end(), rank - 1, number(emit, 0));
      return arrays;
    };

    Ids arguments(state.begin(), state.begin() + operands_);
    for (int i = 0; i < inputs_; ++i) {
      Ints dims = emit.shape(state[i]).dims;
      dims[0] = 1;
      const Id slice = emit.add(Op::dynamic_slice, emit.array(emit.shape(state[i]).element, dims),
                                with_starts({state[i]}), {{Attr::slice_sizes, dims}});
      arguments[i] = emit.reshape(slice, IntSpan(dims).subspan(1));
    }
    const Ids results = in_.importer().inline_region(body, in_.region(0), arguments, in_.origin());
    if (!body.captures.empty()) refuse("its region cannot use values from outside");
    if (std::ssize(results) != in_.result_count()) {
      refuse("its region should return {} values", in_.result_count());
    }
    for (int i = 0; i < outputs_; ++i) {
      Id& output = state[operands_ + i];
      Ints dims = emit.shape(output).dims;
      dims[0] = 1;
      const Id slice = emit.broadcast(results[i], dims, counting(std::ssize(dims) - 1, 1));
      output =
          emit.add(Op::dynamic_update_slice, &emit.shape(output), with_starts({output, slice}));
    }
    std::copy(results.begin() + outputs_, results.end(), state.begin() + inputs_);
    state.back() = emit.apply(Op::add, {state.back(), number(emit, 1)});
    body.results = {emit.tuple(std::move(state))};
    return in_.importer().finish(std::move(body), in_.origin());
  }

  OpImport& in_;
  int64_t dim_, operands_, outputs_ = 0, length_ = 0;
  int inputs_ = 0;
};

}  // namespace

Ids import_scan(OpImport& in) { return ScanLoop(in).import(); }

}  // namespace hlod::stablehlo
