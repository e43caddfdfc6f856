#pragma once

#include <algorithm>
#include <cstring>

#include "client/client.h"
#include "client/progress/display.h"
#include "sdk/c/hlod.h"
#include "support/error.h"

// From the C API's option structs to the client's.
namespace hlod::sdk {

/// Takes the struct of an earlier release, and that of a later one if it sets nothing new.
template <class Options>
Options known_part_of(const Options* given) {
  Options known{};
  if (!given) return known;
  if (given->size < sizeof given->size) {
    fail(Fault::usage, "options.size is {}; set it to the size of the struct", given->size);
  }
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->size);
  std::memcpy(&known, given, std::min(bytes.size(), sizeof known));
  if (bytes.find_first_not_of('\0', sizeof known) != bytes.npos) {
    fail(Fault::usage, "the options set a field that hlod {} does not have", hlod_version());
  }
  return known;
}

/// One call that compiles. What it gives out calls back into it, until the call returns.
class Call {
 public:
  explicit Call(const hlod_compile_options* given);

  client::Settings settings();
  client::CompileOptions options();

 private:
  void report(const v1::Job& job);

  const hlod_compile_options known_;
  client::ProgressDisplay display_;
};

}  // namespace hlod::sdk
