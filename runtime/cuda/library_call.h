// The steps that call NVIDIA's libraries.
#pragma once

#include <memory>
#include <span>

#include "runtime/cuda/api.h"

namespace hlod::proto {
class Fft;
namespace cuda {
class Convolution;
class Product;
}  // namespace cuda
}  // namespace hlod::proto

namespace hlod::cuda {

/// A call that has been planned for the current GPU. Make it and use it under a StreamLock.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;

  /// The operands are the buffers that the spec describes.
  virtual void queue(std::span<std::byte* const> operands, api::Handle stream) const = 0;
};

std::unique_ptr<LibraryCall> plan_product(const proto::cuda::Product& spec);
// These return null if the library is missing, or cannot do it.
std::unique_ptr<LibraryCall> plan_fft(const proto::Fft& spec);
std::unique_ptr<LibraryCall> plan_convolution(const proto::cuda::Convolution& spec);

}  // namespace hlod::cuda
