#include "compiler/backend/cuda/lower/lowering.h"

#include <bit>

#include "compiler/plan/calls.h"
#include "compiler/plan/fusion/complex_parts.h"

namespace hlod::cuda {
namespace {

/// A smaller copy is a nest, so that it can join its neighbours.
constexpr int64_t kLargeCopy = int64_t{256} << 10;

void lower_copy(Lowering& out, int64_t bytes, Buffers buffers) {
  const int size = 1 << std::countr_zero<uint64_t>(bytes | 4);
  CallBuilder builder(Ints{bytes / size});
  builder.write(buffers[1], builder.along(0),
                builder.read(unsigned_of_size(size), buffers[0], builder.along(0)));
  out.add(builder);
}

SortSpec sort_spec_of(const proto::Sort& spec) {
  SortSpec sorting{spec.outer(), spec.length(), spec.inner(), {}, decode(spec.less().body())};
  for (const uint32_t type : spec.types()) sorting.types.push_back(static_cast<ElementType>(type));
  return sorting;
}

/// Takes a copy of the kernel, since the plan's list grows meanwhile.
void lower_call(Lowering& out, const Step& call, plan::Kernel kernel) {
  using Spec = proto::Kernel;
  std::vector<BufferId> buffers;
  for (const plan::Use& use : call.uses) buffers.push_back(use.buffer);
  if (kernel.nest) {
    if (std::optional<Nest> real = plan::in_real_parts(*kernel.nest)) {
      const Step in_parts = plan::CallMaker(out.plan).nest(std::move(*real), buffers, 1);
      return lower_call(out, in_parts, out.plan.kernels[in_parts.kernel]);
    }
    tile_transposes(out, *kernel.nest, buffers);
    split_reduction(out, *kernel.nest, buffers);
    if (out.steps.empty()) out.steps.push_back(call);
    return;
  }
  const Spec& spec = kernel.spec;
  switch (spec.kind_case()) {
    case Spec::kCopy:
      if (has_library_kernel(spec)) return out.steps.push_back(call);
      return lower_copy(out, spec.copy().bytes(), buffers);
    case Spec::kMatmul: return lower_matmul(out, spec.matmul(), buffers);
    case Spec::kRaggedMatmul: return lower_ragged_matmul(out, spec.ragged_matmul(), buffers);
    case Spec::kConvolution: return lower_convolution(out, spec.convolution(), buffers);
    case Spec::kFft: return lower_fft(out, std::move(kernel), buffers);
    case Spec::kExchange:
    case Spec::kReplicaId: return out.steps.push_back(call);
    case Spec::kScatter: return lower_scatter(out, spec.scatter(), buffers);
    case Spec::kSelectAndScatter:
      return lower_select_and_scatter(out, spec.select_and_scatter(), buffers);
    case Spec::kSort: return lower_sort(out, sort_spec_of(spec.sort()), buffers);
    case Spec::kTopK: return lower_top_k(out, spec.top_k(), buffers);
    default: return;
  }
}

/// Marks the steps' nests as generated, if there is code for all of them.
bool mark_generated(plan::Plan& plan, const Block& steps) {
  std::vector<plan::Kernel*> kernels;
  plan::for_each_step(steps, [&](const Step& step) {
    if (step.kind != Step::Kind::call || !plan.kernels[step.kernel].nest) return;
    kernels.push_back(&plan.kernels[step.kernel]);
  });
  if (!std::ranges::all_of(kernels, [](auto* kernel) { return can_generate(*kernel->nest); })) {
    return false;
  }
  for (plan::Kernel* kernel : kernels) kernel->generated = true;
  return !steps.empty();
}

/// For each buffer, whether all that is ever stored in it is widened from bf16 or f16.
std::vector<bool> find_widened(const plan::Plan& plan) {
  std::vector<bool> widened;
  for (const plan::Buffer& buffer : plan.buffers)
    widened.push_back(buffer.space == proto::Place::SCRATCH);
  plan::for_each_step(plan.entry, [&](const Step& step) {
    if (step.kind != Step::Kind::call) return;
    const std::optional<Nest>& nest = plan.kernels[step.kernel].nest;
    if (!nest || !nest->totals.empty()) {
      for (const plan::Use& use : step.uses)
        widened[use.buffer] = widened[use.buffer] && !use.writes;
      return;
    }
    for (const auto [id, address] : nest->stores) {
      const Node& node = nest->nodes[id];
      const ElementType from = nest->nodes[node.inputs[0]].type;
      if (node.op == ScalarOp::convert && is_float(from) && byte_size(from) == 2) continue;
      widened[step.uses[nest->addresses[address].buffer].buffer] = false;
    }
  });
  return widened;
}

void lower_block(plan::Plan& plan, CudaTarget target, const std::vector<bool>& widened,
                 Block& block) {
  Block lowered;
  for (Step& step : block) {
    if (step.trips) step.blocks[0].clear();
    for (Block& inner : step.blocks) lower_block(plan, target, widened, inner);
    if (step.kind == Step::Kind::call) {
      const bool is_narrow =
          step.uses.size() >= 3 && widened[step.uses[0].buffer] && widened[step.uses[1].buffer];
      Lowering out{plan, target, target.fast || is_narrow};
      lower_call(out, step, plan.kernels[step.kernel]);
      if (mark_generated(plan, out.steps)) {
        std::ranges::move(out.steps, std::back_inserter(lowered));
        continue;
      }
      plan.kernels[step.kernel].on_host = true;
    }
    lowered.push_back(std::move(step));
  }
  block = std::move(lowered);
}

}  // namespace

bool has_library_kernel(const proto::Kernel& spec) {
  if (spec.has_copy()) return spec.copy().bytes() >= kLargeCopy;
  if (spec.has_matmul()) return suits_cublas(spec.matmul());
  if (spec.has_convolution()) return suits_cudnn(spec.convolution());
  return spec.has_fft() ? suits_cufft(spec.fft()) : spec.has_exchange() || spec.has_replica_id();
}

void lower_calls(plan::Plan& plan, CudaTarget target) {
  plan.has_guarded_nests = true;
  lower_block(plan, target, find_widened(plan), plan.entry);
  fuse_epilogues(plan);
}

}  // namespace hlod::cuda
