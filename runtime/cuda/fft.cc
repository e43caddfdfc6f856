// Fourier transforms, by way of cuFFT.

#include <optional>

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/cuda/library_call.h"
#include "runtime/cuda/memory.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

/// A plan takes lines at one distance from each other, but those of a middle dimension are at two.
/// So there is a call for each index of the outer or the inner dimension, whichever is shorter.
class Transform final : public LibraryCall {
 public:
  Transform(const api::Fft& library, const proto::Fft& spec)
      : library_(library),
        direction_(spec.inverse() ? api::kInverse : api::kForward),
        calls_(std::min(spec.outer(), spec.inner())) {
    const bool is_double = spec.type() == static_cast<uint32_t>(ElementType::c128);
    const int type = !spec.real()     ? (is_double ? api::kZ2Z : api::kC2C)
                     : spec.inverse() ? (is_double ? api::kZ2D : api::kC2R)
                                      : (is_double ? api::kD2Z : api::kR2C);
    const bool repeats_outer = spec.outer() < spec.inner();
    step_bytes_ = (repeats_outer ? spec.length() * spec.inner() : 1) * (is_double ? 16 : 8);

    // These count real samples in a real signal, and complex numbers elsewhere.
    long long length = spec.real() ? 2 * spec.length() : spec.length();
    long long input = length, output = spec.real() ? spec.length() + 1 : length;
    if (spec.inverse()) std::swap(input, output);
    const auto distance = [&](long long line) { return repeats_outer ? 1 : line * spec.inner(); };
    if (int plan = 0; library.cufftCreate(&plan) == api::kSuccess) plan_ = plan;
    size_t bytes = 0;
    const auto make_plan = [&] {
      return library.cufftMakePlanMany64(*plan_, 1, &length, &input, spec.inner(), distance(input),
                                         &output, spec.inner(), distance(output), type,
                                         std::max(spec.outer(), spec.inner()), &bytes);
    };
    if (!plan_ || library.cufftSetAutoAllocation(*plan_, 0) != api::kSuccess ||
        with_room(make_plan, api::kFftOutOfMemory) != api::kSuccess) {
      return;
    }
    workspace_ = cuda::allocate(bytes);
    check_fft(library.cufftSetWorkArea(*plan_, workspace_.get()));
  }
  Transform(const Transform&) = delete;
  ~Transform() override {
    if (plan_) library_.cufftDestroy(*plan_);
  }

  bool is_planned() const { return workspace_ != nullptr; }

  void queue(std::span<std::byte* const> operands, api::Handle stream) const override {
    check_fft(library_.cufftSetStream(*plan_, stream));
    for (int64_t at = 0; at < calls_ * step_bytes_; at += step_bytes_) {
      check_fft(library_.cufftXtExec(*plan_, operands[0] + at, operands[1] + at, direction_));
    }
  }

 private:
  static void check_fft(api::Status status) {
    if (status != api::kSuccess) fail(Fault::environment, "cuFFT failed (status {})", status);
  }

  const api::Fft& library_;
  const int direction_;
  const int64_t calls_;
  int64_t step_bytes_;
  std::optional<int> plan_;
  Memory workspace_;
};

}  // namespace

std::unique_ptr<LibraryCall> plan_fft(const proto::Fft& spec) {
  if (!api::fft() || (spec.real() && spec.inner() != 1) || (spec.inverse() && !spec.unscaled())) {
    return nullptr;
  }
  auto transform = std::make_unique<Transform>(*api::fft(), spec);
  return transform->is_planned() ? std::move(transform) : nullptr;
}

}  // namespace hlod::cuda
