#include "sdk/pjrt/buffers/usage.h"

#include <algorithm>

#include "sdk/pjrt/devices/device.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/devices/world.h"
#include "support/memory_limit.h"

namespace hlod::pjrt {

Usage& Usage::of(const Device& device) {
  static constinit Usage by_device[kMaxDevices];
  if (!device.is_local()) refuse("{} belongs to another process", device.name);
  return by_device[device.local_id];
}

void Usage::report(abi::DeviceUsage& call) const {
  // jaxlib asks before every compile, and reading the limit takes several files.
  static const int64_t limit = memory_limit();
  call.bytes = bytes_;
  call.peak = {std::max<int64_t>(peak_, call.bytes), true};
  call.allocations = {allocations_, true};
  call.largest = {largest_, true};
  call.limit = {limit, residence() == Residence::host};
  for (abi::DeviceUsage::Figure& figure : call.of_pool) {
    if (call.holds(figure.is_set)) figure.is_set = false;
  }
}

void Usage::clear() { peak_ = allocations_ = largest_ = 0; }

}  // namespace hlod::pjrt
