// Binds the foreign calls of one executable to the handlers of this process, as it is loaded.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/abi/kernel.h"

namespace hlod::proto {
class ForeignCall;
}

namespace hlod::ffi {

struct Instance;

class CallSites {
 public:
  CallSites() = default;

  /// Takes over the handlers and the state of the same module at another level, so that a program
  /// does not notice when it moves from one tier to the next. Calls are matched by their target,
  /// attributes and types, and equal ones by their order.
  void continue_from(const CallSites& earlier);

  /// Throws a Failure if the target has no handler, or if instantiating that fails.
  std::unique_ptr<Kernel> bind(const proto::ForeignCall& spec);

  /// The names of the calls, each once.
  const std::vector<std::string>& targets() const { return targets_; }

 private:
  struct EqualCalls {
    std::vector<std::shared_ptr<Instance>> instances;
    size_t bound = 0;
  };

  std::map<std::string, EqualCalls> calls_;
  std::vector<std::string> targets_;
};

}  // namespace hlod::ffi
