// The types of a proto::Matmul's buffers.
#pragma once

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"

namespace hlod {

/// A word of several terms counts as one element of the sum's type.
inline ElementType factor_type(const proto::Matmul& spec) {
  switch (spec.factors().terms()) {
    case proto::Factors::BF16: return ElementType::bf16;
    case proto::Factors::F16: return ElementType::f16;
    default: return static_cast<ElementType>(spec.type());
  }
}

inline ElementType result_type(const proto::Matmul& spec) {
  return spec.epilogue().narrows() ? factor_type(spec) : static_cast<ElementType>(spec.type());
}

}  // namespace hlod
