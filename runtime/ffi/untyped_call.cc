#include <optional>

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/abi/float_mode.h"
#include "runtime/ffi/calls.h"
#include "runtime/ffi/failure.h"

namespace hlod::ffi {
namespace {

class UntypedCall final : public Kernel {
 public:
  UntypedCall(const proto::ForeignCall& spec, void* function) : spec_(spec), function_(function) {
    if (spec.api_version() < 1 || spec.api_version() > 3) {
      refuse("the executable is damaged: a foreign call has the version {}", spec.api_version());
    }
  }

  void run(void* const* buffers, int64_t, int64_t) const override {
    std::vector<void*> operands = addresses(spec_.operands(), buffers);
    std::vector<void*> results = addresses(spec_.results(), buffers);
    void* const out = spec_.returns_tuple() || results.size() != 1 ? results.data() : results[0];
    void** const in = operands.data();
    const std::string& opaque = spec_.opaque();

    const FlushDenormals mode;
    Status status;
    switch (spec_.api_version()) {
      case 1: invoke(out, in); break;
      case 2: invoke(out, in, &status); break;
      default: invoke(out, in, opaque.data(), opaque.size(), &status); break;
    }
    if (status) raise(new abi::Error{abi::Code::internal, *status}, spec_.target());
  }

 private:
  /// The function links XLA's code for setting a status, which stores a message in this form.
  using Status = std::optional<std::string>;

  static std::vector<void*> addresses(const auto& arguments, void* const* buffers) {
    std::vector<void*> all;
    all.reserve(arguments.size());
    for (const proto::ForeignCall::Argument& argument : arguments) {
      const bool is_token = argument.array().type() == static_cast<uint32_t>(ElementType::token);
      all.push_back(is_token ? nullptr : buffers[argument.buffer()]);
    }
    return all;
  }

  template <class... Arguments>
  void invoke(Arguments... arguments) const {
    reinterpret_cast<void (*)(Arguments...)>(function_)(arguments...);
  }

  proto::ForeignCall spec_;
  void* function_;
};

}  // namespace

std::unique_ptr<Kernel> make_untyped_call(const proto::ForeignCall& spec, void* function) {
  return std::make_unique<UntypedCall>(spec, function);
}

}  // namespace hlod::ffi
