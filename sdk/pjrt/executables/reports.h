// The answers about a program that few callers ask for, and that are therefore made on demand.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "proto/description.pb.h"
#include "sdk/pjrt/executables/abi.h"

namespace hlod {
class Executable;
}

namespace hlod::pjrt {

struct Loaded;

/// Keeps the answers for as long as their program lives. Any thread may use it.
class Reports {
 public:
  /// Asks the daemon the first time, and throws if that fails. `code` is a tier of `loaded`.
  const v1::Description& description(const Loaded& loaded, const hlod::Executable& code) {
    return described(loaded, code).description;
  }

  /// Serves PJRT_Executable_OptimizedProgram.
  void give_program(const Loaded& loaded, abi::Program& program);
  abi::Counted<abi::Option> costs(const Loaded& loaded);
  abi::Texts parameter_shardings(const Loaded& loaded);
  abi::Texts result_shardings(const Loaded& loaded);

 private:
  struct Described {
    v1::Description description;
    std::array<abi::Option, 3> costs;
  };
  struct TextList {
    explicit TextList(std::vector<std::string> texts);

    std::vector<std::string> texts;
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
  };

  const Described& described(const Loaded& loaded, const hlod::Executable& code);
  abi::Texts shardings(std::optional<TextList>& list, const auto& wholes);

  /// A framework asks for the program's size and then for its bytes, and the tier may change
  /// between the two.
  std::atomic<const hlod::Executable*> measured_tier_ = nullptr;
  std::mutex mutex_;
  std::map<const hlod::Executable*, Described> by_tier_;
  std::optional<TextList> parameter_shardings_, result_shardings_;
};

}  // namespace hlod::pjrt
