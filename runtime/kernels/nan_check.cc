// The kernel that ends a run with an error if an array holds a NaN.

#include <algorithm>
#include <cmath>

#include "proto/executable.pb.h"
#include "runtime/kernels/library.h"
#include "support/error.h"

namespace hlod {
namespace {

class NanCheck final : public Kernel {
 public:
  NanCheck(ElementType type, const proto::NanCheck& spec)
      : type_(type), count_(spec.count()), message_(spec.message()) {}

  void run(void* const* buffers, int64_t, int64_t) const override {
    if (has_nan(buffers[0])) throw Error(Fault::refused, message_);
  }

 private:
  bool has_nan(const void* array) const {
    const auto any = [&]<class T>(T, const auto& decode) {
      const std::span elements(static_cast<const T*>(array), count_);
      return std::ranges::any_of(elements, [&](T x) { return std::isnan(decode(x)); });
    };
    const auto small = [&](uint16_t bits) { return decode_small_float(type_, bits); };
    switch (byte_size(type_)) {
      case 1: return any(uint8_t{}, small);
      case 2: return any(uint16_t{}, small);
      case 4: return any(float{}, std::identity{});
      default: return any(double{}, std::identity{});
    }
  }

  ElementType type_;
  int64_t count_;
  std::string message_;
};

}  // namespace

std::unique_ptr<Kernel> make_nan_check(const proto::NanCheck& spec) {
  const std::optional<ElementType> type = type_numbered(spec.type());
  if (!type || !is_float(*type))
    refuse("the executable is damaged: {} is no float type", spec.type());
  return std::make_unique<NanCheck>(*type, spec);
}

}  // namespace hlod
