// Fourier transforms, in the form that cuFFT takes.

#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/plan/calls.h"

namespace hlod::cuda {
namespace {

/// cuFFT's inverse does not divide by the number of samples, and may overwrite its operand. So it
/// gets a scaled copy.
BufferId scaled_copy(Lowering& out, const proto::Fft& spec, BufferId spectrum) {
  const ElementType type = component_type(static_cast<ElementType>(spec.type()));
  const Ints dims = {spec.outer(), spec.length() + spec.real(), spec.inner(), 2};
  const BufferId copy = add_buffer(out.plan, product(dims) * byte_size(type));
  CallBuilder b(dims);
  const Address at = b.strided(row_major_strides(dims));
  const NodeId samples = b.convert(b.number(spec.length() * (1 + spec.real())), type);
  NodeId value = b.apply(ScalarOp::divide, b.read(type, spectrum, at), samples);
  if (spec.real()) {
    // HLO ignores the imaginary parts at both ends. cuFFT's result is undefined unless they are 0.
    const NodeId is_inner = b.is_below(b.number(b.along(1) + b.fixed(-1)), spec.length() - 1);
    const NodeId is_real_part = b.is_below(b.number(b.along(3)), 1);
    value = b.select(b.either(is_inner, is_real_part), value, b.bits(type, 0));
  }
  b.write(copy, at, value);
  out.add(b);
  return copy;
}

}  // namespace

bool suits_cufft(const proto::Fft& spec) {
  return (!spec.real() || spec.inner() == 1) && spec.inverse() == spec.unscaled();
}

void lower_fft(Lowering& out, plan::Kernel kernel, Buffers buffers) {
  proto::Fft& spec = *kernel.spec.mutable_fft();
  spec.set_unscaled(spec.inverse());
  if (!suits_cufft(spec)) return;
  const BufferId operand = spec.inverse() ? scaled_copy(out, spec, buffers[0]) : buffers[0];
  out.steps.push_back(
      plan::CallMaker(out.plan).library(std::move(kernel), {{operand}, {buffers[1], true}}, 1));
}

}  // namespace hlod::cuda
