#include "sdk/pjrt/status.h"

#include "runtime/ffi/failure.h"
#include "sdk/pjrt/table.h"
#include "support/error.h"
#include "support/text.h"

namespace hlod::pjrt {
namespace {

constexpr abi::StatusMethods kStatusMethods = {
    .size = sizeof(abi::StatusMethods),
    .instance_size = sizeof(const abi::StatusMethods*),
    .destroy = [](Status* status) { delete status; },
    .message =
        [](const Status* status, const char** text, size_t* size) {
          *text = status->message.data();
          *size = status->message.size();
        },
    .code = [](const Status* status) { return status->code; },
    .visit_payloads = [](const Status*, void*, void*) {},
};

abi::Code code_for(Fault fault) {
  switch (fault) {
    case Fault::refused:
    case Fault::usage: return abi::Code::invalid_argument;
    case Fault::environment: return abi::Code::unavailable;
    case Fault::cancelled: return abi::Code::cancelled;
    case Fault::internal: break;
  }
  return abi::Code::internal;
}

}  // namespace

Status::Status(abi::Code code, std::string message)
    : methods(&kStatusMethods), code(code), message(std::move(message)) {}

Status* current_failure() noexcept {
  const auto status = [](abi::Code code, const char* message) {
    return new Status(code, "hlod: " + as_utf8(message));
  };
  try {
    throw;
  } catch (const ffi::Failure& failure) {
    return new Status(static_cast<abi::Code>(failure.code()), as_utf8(failure.reason()));
  } catch (const Error& error) {
    // Programs that search for a batch size look for this code.
    const bool lacks_memory = std::string_view(error.what()).starts_with("out of memory");
    return status(lacks_memory ? abi::Code::resource_exhausted : code_for(error.fault()),
                  error.what());
  } catch (const std::bad_alloc&) {
    return status(abi::Code::resource_exhausted, "out of memory");
  } catch (const std::exception& error) {
    return status(abi::Code::internal, error.what());
  }
}

void serve_statuses(Table& table) {
  table.serve<abi::StatusDestroy>([](auto& call) { delete call.subject; });
  table.answer<abi::StatusMessage>([](Status& status) { return abi::Text(status.message); });
  table.answer<abi::StatusCode>([](Status& status) { return status.code; });
  table.ignore<abi::StatusPayloads>();
}

}  // namespace hlod::pjrt
