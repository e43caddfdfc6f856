// Failures of FFI calls, which keep their status code on the way to the framework.
#pragma once

#include <string>
#include <string_view>

#include "runtime/ffi/abi.h"
#include "support/error.h"

namespace hlod::ffi {

class Failure : public Error {
 public:
  /// what() is `preface` and then `reason`.
  Failure(abi::Code code, const std::string& reason, const std::string& preface = "");

  abi::Code code() const { return code_; }
  /// The words of the handler alone, which is all that XLA would report.
  std::string_view reason() const { return what() + preface_size_; }

 private:
  abi::Code code_;
  size_t preface_size_;
};

/// Deletes what a handler of `target` returned, and throws it as a Failure unless its code is ok.
void raise(abi::Error* error, std::string_view target);

}  // namespace hlod::ffi
