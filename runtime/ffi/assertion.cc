#include "runtime/ffi/assertion.h"

#include "proto/executable.pb.h"
#include "runtime/ffi/failure.h"
#include "support/text.h"

namespace hlod::ffi {
namespace {

class Assertion final : public Kernel {
 public:
  Assertion(size_t condition, std::string message)
      : condition_(condition), message_(std::move(message)) {}

  void run(void* const* buffers, int64_t, int64_t) const override {
    if (*static_cast<const uint8_t*>(buffers[condition_]) != 0) return;
    throw Failure(abi::Code::invalid_argument, message_);
  }

 private:
  size_t condition_;
  std::string message_;
};

}  // namespace

std::unique_ptr<Kernel> make_assertion(const proto::ForeignCall& spec) {
  if (spec.target() != "hlod.Assert") return nullptr;
  const bool takes_a_condition =
      spec.operands_size() == 1 && spec.operands(0).array().dims().empty() &&
      type_numbered(spec.operands(0).array().type()) == ElementType::pred;
  const bool has_a_message = spec.attributes_size() == 1 &&
                             spec.attributes(0).name() == "message" &&
                             spec.attributes(0).kind() == proto::ForeignCall::Attribute::STRING;
  if (!takes_a_condition || !has_a_message || !spec.results().empty() || !spec.has_side_effect()) {
    refuse(
        "hlod.Assert takes one pred[] and the string `message`, returns nothing, and must be "
        "marked as having a side effect");
  }
  return std::make_unique<Assertion>(spec.operands(0).buffer(),
                                     escape_controls(spec.attributes(0).value(), "\n"));
}

}  // namespace hlod::ffi
