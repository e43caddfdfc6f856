#pragma once

#include <fcntl.h>

#include <array>

#include "support/descriptor.h"
#include "support/error.h"

namespace hlod {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
      fail(Fault::environment, "cannot make a pipe: {}", describe_errno());
    }
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

}  // namespace hlod
