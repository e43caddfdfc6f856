#include "runtime/ffi/call_sites.h"

#include <algorithm>

#include "proto/executable.pb.h"
#include "runtime/ffi/assertion.h"
#include "runtime/ffi/calls.h"
#include "runtime/ffi/failure.h"
#include "runtime/ffi/lapack/lapack.h"

namespace hlod::ffi {
namespace {

constexpr uint32_t kTypedApi = 4;

/// Returns all that a handler can see of a call when it is instantiated.
std::string identity_of(proto::ForeignCall spec) {
  for (auto* list : {spec.mutable_operands(), spec.mutable_results()}) {
    for (proto::ForeignCall::Argument& argument : *list) argument.clear_buffer();
  }
  return spec.SerializeAsString();
}

/// The first sentence of each message is XLA's, which programs and their tests look for.
[[noreturn]] void fail_to_find(const proto::ForeignCall& spec) {
  const std::string& name = spec.target();
  throw Failure(
      abi::Code::not_found,
      spec.api_version() == kTypedApi
          ? fmt::format("No FFI handler registered for {} on a platform Host. Register one with "
                        "jax.ffi.register_ffi_target, hlod.register_ffi_target, "
                        "hlod_register_ffi_target or `hloc run --ffi-target`",
                        name)
          : fmt::format("No registered implementation for untyped custom call to {} for Host. "
                        "Register one with api_version=0",
                        name));
}

}  // namespace

void CallSites::continue_from(const CallSites& earlier) {
  for (const auto& [identity, calls] : earlier.calls_) calls_[identity] = {calls.instances};
}

std::unique_ptr<Kernel> CallSites::bind(const proto::ForeignCall& spec) {
  if (std::ranges::find(targets_, spec.target()) == targets_.end()) {
    targets_.push_back(spec.target());
  }
  if (spec.api_version() != kTypedApi) {
    void* const function = find_untyped_target(spec.target());
    if (!function) fail_to_find(spec);
    return make_untyped_call(spec, function);
  }
  EqualCalls& calls = calls_[identity_of(spec)];
  if (calls.bound == calls.instances.size()) {
    const Target* target = find_target(spec.target());
    if (!target) {
      if (std::unique_ptr<Kernel> kernel = make_assertion(spec)) return kernel;
      if (std::unique_ptr<Kernel> kernel = lapack::make_kernel(spec)) return kernel;
      fail_to_find(spec);
    }
    calls.instances.push_back(std::make_shared<Instance>(Instance{*target}));
  }
  return make_typed_call(spec, calls.instances[calls.bound++]);
}

}  // namespace hlod::ffi
