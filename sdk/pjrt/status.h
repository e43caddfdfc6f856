// Errors as PJRT passes them between a framework and its plugin.
#pragma once

#include <string>

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt {

/// Every call returns a pointer to one, which is null if the call succeeded.
struct Status {
  Status(abi::Code code, std::string message);

  const abi::StatusMethods* methods;
  abi::Code code;
  std::string message;
};

/// Makes a status from the exception that is being handled.
Status* current_failure() noexcept;

}  // namespace hlod::pjrt
