// Convolutions, by way of cuDNN.

#include "proto/cuda.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/cuda/library_call.h"
#include "runtime/cuda/memory.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

struct Unsupported : std::exception {};

void require_support(api::Status status) {
  if (status != api::kSuccess) throw Unsupported();
}

struct DnnLibrary {
  /// The handle stays null if the library is for a later release of CUDA than the driver is.
  DnnLibrary() {
    free_idle_memory();  // A want of memory would look the same.
    if (api::dnn()->cudnnCreate(&handle) != api::kSuccess) handle = nullptr;
  }

  api::Handle handle = nullptr;
};

api::OwnedHandle descriptor(api::Status (*create)(api::Handle*),
                            api::Status (*destroy)(api::Handle)) {
  api::Handle handle = nullptr;
  require_support(create(&handle));
  return {handle, destroy};
}

class Convolution final : public LibraryCall {
 public:
  Convolution(const proto::Convolution& spec, bool tf32)
      : is_double_(spec.type() == static_cast<uint32_t>(ElementType::f64)) {
    if (!library_ || spec.spatial_size() != 2) throw Unsupported();
    const int type = is_double_ ? api::kDnnF64 : api::kDnnF32;
    const auto &down = spec.spatial(0), &across = spec.spatial(1);
    // NOLINTBEGIN(bugprone-narrowing-conversions): the compiler has checked the sizes.
    require_support(dnn_.cudnnSetTensor4dDescriptor(input_.get(), api::kFeaturesLast, type,
                                                    spec.batch(), spec.features(), down.input(),
                                                    across.input()));
    require_support(dnn_.cudnnSetTensor4dDescriptor(output_.get(), api::kFeaturesLast, type,
                                                    spec.batch(), spec.output_features(),
                                                    down.output(), across.output()));
    require_support(dnn_.cudnnSetFilter4dDescriptor(
        filter_.get(), type, api::kFeaturesLast, spec.output_features(),
        spec.features() / spec.groups(), down.kernel(), across.kernel()));
    require_support(dnn_.cudnnSetConvolution2dDescriptor(
        convolution_.get(), down.padding_low(), across.padding_low(), down.stride(),
        across.stride(), down.kernel_dilation(), across.kernel_dilation(), api::kCrossCorrelation,
        type));
    require_support(dnn_.cudnnSetConvolutionGroupCount(convolution_.get(), spec.groups()));
    // NOLINTEND(bugprone-narrowing-conversions)
    require_support(dnn_.cudnnSetConvolutionMathType(convolution_.get(),
                                                     tf32 ? api::kMayUseTf32 : api::kOnlyFma));
    require_support(dnn_.cudnnGetConvolutionForwardWorkspaceSize(
        library_, input_.get(), filter_.get(), convolution_.get(), output_.get(),
        api::kImplicitGemm, &workspace_bytes_));
    workspace_ = cuda::allocate(workspace_bytes_);
  }

  void queue(std::span<std::byte* const> operands, api::Handle stream) const override {
    static constexpr float kSingleOne = 1;
    static constexpr double kOne = 1, kZero = 0;
    const void* one = is_double_ ? static_cast<const void*>(&kOne) : &kSingleOne;
    api::Status status = dnn_.cudnnSetStream(library_, stream);
    if (status == api::kSuccess) {
      status = dnn_.cudnnConvolutionForward(library_, one, input_.get(), operands[0], filter_.get(),
                                            operands[1], convolution_.get(), api::kImplicitGemm,
                                            workspace_.get(), workspace_bytes_, &kZero,
                                            output_.get(), operands[2]);
    }
    if (status == api::kSuccess) return;
    fail(Fault::environment,
         "cuDNN could not convolve (status {}); HLOD_CUDNN=none does without it", status);
  }

 private:
  const api::Dnn& dnn_ = *api::dnn();
  api::Handle library_ = per_gpu<DnnLibrary>().handle;
  bool is_double_;
  api::OwnedHandle input_ =
      descriptor(dnn_.cudnnCreateTensorDescriptor, dnn_.cudnnDestroyTensorDescriptor);
  api::OwnedHandle output_ =
      descriptor(dnn_.cudnnCreateTensorDescriptor, dnn_.cudnnDestroyTensorDescriptor);
  api::OwnedHandle filter_ =
      descriptor(dnn_.cudnnCreateFilterDescriptor, dnn_.cudnnDestroyFilterDescriptor);
  api::OwnedHandle convolution_ =
      descriptor(dnn_.cudnnCreateConvolutionDescriptor, dnn_.cudnnDestroyConvolutionDescriptor);
  size_t workspace_bytes_ = 0;
  Memory workspace_;
};

}  // namespace

std::unique_ptr<LibraryCall> plan_convolution(const proto::cuda::Convolution& spec) try {
  if (!api::dnn()) return nullptr;
  return std::make_unique<Convolution>(spec.convolution(), spec.tf32());
} catch (const Unsupported&) {
  return nullptr;
}

}  // namespace hlod::cuda
