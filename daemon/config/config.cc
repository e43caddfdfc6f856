#include "daemon/config/config.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cache/store/directory.h"
#include "daemon/config/config_file.h"
#include "daemon/config/settings.h"
#include "proto/endpoint.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"

namespace hlod::daemon {
namespace {

std::string flag_of(const Setting& setting) {
  std::string flag = fmt::format("--{}", setting.key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void declare_flags(CLI::App& app) {
  app.option_defaults()->take_last();
  app.set_version_flag("--version", HLOD_VERSION);
  app.add_option("--config")
      ->description("A JSON object of settings, named as in cache_dir (HLOD_CONFIG)")
      ->type_name("FILE");
  app.add_flag("--check")->description("Check the settings, and exit");
  app.add_flag("--on-demand")->group("");
  for (const Setting& setting : settings()) {
    std::string help = setting.help;
    if (setting.variable) help += fmt::format(" ({})", setting.variable);
    app.add_option(flag_of(setting))
        ->description(help)
        ->type_name(setting.value_name)
        ->group("Settings");
  }
}

void apply_flags_and_environment(const CLI::App& app, Config& config) {
  for (const Setting& setting : settings()) {
    const CLI::Option& flag = *app[flag_of(setting)];
    std::string value = setting.variable ? environment_variable(setting.variable) : "";
    if (flag) value = flag.results().back();
    try {
      if (flag || !value.empty()) setting.set(config, value);
    } catch (const Error& error) {
      fail(Fault::usage, "{}: {}", flag ? flag_of(setting) : setting.variable, error.what());
    }
  }
}

Config settle(const CLI::App& app) {
  Config config = default_config(app.count("--on-demand") > 0);
  const CLI::Option& flag = *app["--config"];
  const std::string file = flag ? flag.results().back() : environment_variable("HLOD_CONFIG");
  if (!file.empty()) apply_config_file(file, config);
  apply_flags_and_environment(app, config);
  config.fleet.check();
  derive_worker_limits(config);

  if (config.endpoint.empty()) {
    // Clients must compute the same name. They hash the file that HLOD_CONFIG names without reading
    // it, so its settings are left out here.
    Config named = flag ? config : Config();
    apply_flags_and_environment(app, named);
    config.endpoint =
        Endpoint::private_for(this_program(), named.cache_dir.native(), named.remote_cache).text();
  }
  config.cache_dir = config.cache_dir.empty() ? cache::default_directory()
                                              : std::filesystem::absolute(config.cache_dir);
  return config;
}

}  // namespace

std::optional<Config> read_config(int argc, const char* const* argv) {
  CLI::App app("Compiles HLO and StableHLO for its clients, and caches the results.", "hlod");
  declare_flags(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail(Fault::usage, "{}; see hlod --help", error.what());
  }
  Config config = settle(app);
  if (app.count("--check") == 0) return config;
  fmt::print("The settings are valid: {} workers at {}, with the cache in {}\n", config.workers,
             config.endpoint, config.cache_dir.string());
  return std::nullopt;
}

}  // namespace hlod::daemon
