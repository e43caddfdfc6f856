#include "compiler/plan/library/attention_lowering.h"

#include "compiler/ir/attention.h"
#include "compiler/plan/fusion/indexer.h"

namespace hlod::plan {

LibraryCall lower_attention(const hlo::Computation& computation, hlo::Id id) {
  const hlo::Instruction& in = computation[id];
  const hlo::Attention attention(in);
  LibraryCall call;
  proto::Attention& spec = attention.is_backward ? *call.kernel.spec.mutable_attention_backward()
                                                 : *call.kernel.spec.mutable_attention();
  spec.set_causal(attention.is_causal);
  spec.set_zeroes_empty_rows(attention.zeroes_empty_rows);
  spec.set_pieces(attention.pieces);
  for (const hlo::Id operand : in.operands) {
    const hlo::Shape& shape = *computation[operand].shape;
    const auto [source, offset, strides] = as_strided(computation, operand);
    proto::Attention::Operand& view = *spec.add_operands();
    view.set_type(static_cast<uint32_t>(shape.element));
    view.set_offset(offset);
    view.mutable_strides()->Add(strides.begin(), strides.end());
    view.mutable_dims()->Add(shape.dims.begin(), shape.dims.end());
    call.arguments.push_back({{source}});
  }
  for (int i = 0; i < std::ssize(in.shape->members); ++i) call.arguments.push_back({{id, i}});

  constexpr int64_t kMultiplyAddsPerCycle = 16;
  const int64_t scores = computation[in.operands[hlo::Attention::bias]].shape->elements();
  const int64_t features =
      spec.operands(hlo::Attention::key).dims(3) + spec.operands(hlo::Attention::value).dims(3);
  call.kernel.cycles = scores / kMultiplyAddsPerCycle * features * (attention.is_backward ? 3 : 1);
  return call;
}

}  // namespace hlod::plan
