#include <atomic>

#include "proto/executable.pb.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/replicas/host.h"
#include "runtime/kernels/replicas/replicas.h"
#include "support/error.h"

namespace hlod {
namespace {

std::atomic<HostFunction> host_function;

class HostCall final : public Kernel {
 public:
  explicit HostCall(int64_t callback) : callback_(callback) {}

  void run(void* const* buffers, int64_t, int64_t) const override {
    const HostFunction function = host_function;
    if (!function) refuse("the program has callbacks, so only the process that made it can run it");
    const DefaultFloatMode mode;
    function(callback_, static_cast<const Replica*>(buffers[0])->number, buffers + 3);
    *static_cast<bool*>(buffers[2]) = true;
  }

 private:
  int64_t callback_;
};

}  // namespace

void set_host_function(HostFunction function) { host_function = function; }

std::unique_ptr<Kernel> make_host_call(const proto::HostCall& spec) {
  return std::make_unique<HostCall>(spec.callback());
}

}  // namespace hlod
