#include "sdk/pjrt/executables/xla_options.h"

#include <algorithm>

namespace hlod::pjrt {
namespace {

/// XLA has hundreds of options, and they change with each release, so any name with its prefix is
/// accepted. These are the families of options that take only true or false.
constexpr std::string_view kSwitches[] = {
    "xla_allow_", "xla_cpu_enable_",   "xla_cpu_fast_math_", "xla_dump_hlo_as_",
    "xla_embed_", "xla_llvm_disable_", "xla_llvm_enable_",
};

}  // namespace

// Programs match these messages, so they have XLA's words.
void check_xla_options(const pb::CompileOptions& options) {
  for (const auto& option : options.xla_options()) {
    const std::string_view name = option.name();
    if (!name.starts_with("xla_")) refuse("No such compile option: '{:.100}'", name);
    const bool is_switch = std::ranges::any_of(
        kSwitches, [&](std::string_view family) { return name.starts_with(family); });
    const std::string_view text = option.value().text();
    if (is_switch && option.value().has_text() && text != "True" && text != "False") {
      refuse("for the option {:.100}, '{:.100}' is not a valid bool value.", name, text);
    }
  }
}

}  // namespace hlod::pjrt
