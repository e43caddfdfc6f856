#include "runtime/ffi/failure.h"

#include <memory>

namespace hlod::ffi {
namespace {

Fault fault_for(abi::Code code) {
  switch (code) {
    case abi::Code::cancelled:
    case abi::Code::deadline_exceeded: return Fault::cancelled;
    case abi::Code::resource_exhausted:
    case abi::Code::unavailable: return Fault::environment;
    default: return Fault::refused;  // Even a handler's internal error is no bug in hlod.
  }
}

}  // namespace

Failure::Failure(abi::Code code, const std::string& reason, const std::string& preface)
    : Error(fault_for(code), preface + reason), code_(code), preface_size_(preface.size()) {}

void raise(abi::Error* error, std::string_view target) {
  const std::unique_ptr<abi::Error> owned(error);
  if (!error || error->code == abi::Code::ok) return;
  const bool is_known = error->code > abi::Code::ok && error->code <= abi::Code::unauthenticated;
  throw Failure(is_known ? error->code : abi::Code::unknown, error->message,
                fmt::format("the FFI handler of {} failed: ", target));
}

}  // namespace hlod::ffi
