// Converts the option structs of the C API to the client's types.
#pragma once

#include <algorithm>
#include <cstring>

#include "client/client.h"
#include "client/progress/display.h"
#include "sdk/c/hlod.h"
#include "support/error.h"

namespace hlod::sdk {

/// Copies the caller's struct, which may be shorter or longer than ours if the caller was built
/// against another release. A longer one is refused if it sets a field that we do not know.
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

/// The options of one call that compiles. The settings and options that it returns hold callbacks
/// which refer to it, so it must outlive them.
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
