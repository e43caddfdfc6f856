// Short names for the messages in messages.proto and hlo.proto, and a way to parse them.
#pragma once

#include <climits>
#include <string_view>

#include "sdk/pjrt/executables/messages.pb.h"
#include "support/error.h"

namespace hlod::pjrt {

namespace hlo = hlo_proto;
namespace pb = pjrt_proto;

template <class Message>
Message parse(std::string_view bytes) {
  Message message;
  if (bytes.size() > INT_MAX || !message.ParseFromArray(bytes.data(), bytes.size())) {
    refuse("the plugin was given a {} message that it cannot read",
           message.GetDescriptor()->name());
  }
  return message;
}

}  // namespace hlod::pjrt
