// Matrix products, by way of cuBLASLt.
#pragma once

#include <array>
#include <memory>

#include "runtime/cuda/api.h"

namespace hlod::proto::cuda {
class Product;
}

namespace hlod::cuda {

/// One of the driver's or cuBLASLt's objects, with the function that destroys it.
using OwnedHandle = std::unique_ptr<void, api::Status (*)(api::Handle)>;

/// A matrix product, with the algorithm that cuBLASLt proposes for it. Use it under a StreamLock.
class Product {
 public:
  explicit Product(const proto::cuda::Product& spec);

  void queue(std::byte* a, std::byte* b, std::byte* c, api::Handle stream) const;

 private:
  void choose_algorithm(const std::array<int64_t, 3>& steps);

  bool is_double_;
  int64_t a_offset_, b_offset_;  ///< In bytes.
  OwnedHandle product_, a_, b_, c_;
  api::Heuristic chosen_{};
};

}  // namespace hlod::cuda
