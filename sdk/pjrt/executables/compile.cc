// The two ways to get an executable, compiling and loading, and the way to save one.
#include "client/progress/display.h"
#include "client/tiered/load.h"
#include "sdk/c/settings.h"
#include "sdk/pjrt/devices/environment.h"
#include "sdk/pjrt/executables/executable.h"
#include "sdk/pjrt/jax/interrupts.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

/// In format 1, every array is row-major and in the default memory, so it reads as format 2 does.
constexpr int kSavedVersion = 2;

client::CompileOptions options_for(const Placement& placement) {
  client::CompileOptions options = client::for_this_process({.level = level(),
                                                             .target = target(),
                                                             .replicas = placement.count(),
                                                             .partitions = placement.partitions,
                                                             .open_results = placement.open_results,
                                                             .with_signature = true});
  // Processes that share collectives must run the same code, so none may change tier by itself.
  const bool spans_processes = placement.local_devices.size() < placement.devices.size();
  if (options.level == Level::tiered && spans_processes) options.level = Level::o2;
  return options;
}

/// The daemon tells the formats apart by their content, so the program is sent as it came.
Executable* compile(const abi::Compile& call) {
  if (const std::string_view format = call.program->format.view();
      format != "hlo" && format != "mlir") {
    refuse("not supported: programs in the format '{}'; give 'hlo' or 'mlir'", format);
  }
  Placement placement(*call.subject, call.options.view());
  client::CompileOptions options = options_for(placement);
  client::ProgressDisplay display;
  options.on_progress = display.listener();
  options.interrupted = watch_for_interrupt();

  const client::Client daemon(library_settings());
  client::Compiled compiled = daemon.compile({call.program->code, call.program->bytes}, options);
  auto signature = parse<v1::Signature>(compiled.details.signature());
  options.label = signature.name();  // For a second tier, whose module has no name.
  return new Executable{std::make_shared<Loaded>(*call.subject, std::move(placement),
                                                 std::move(signature),
                                                 client::Tiered(compiled, daemon, options))};
}

std::string serialize(const Loaded& loaded) {
  if (loaded.signature.calls_host()) {
    refuse("a program with callbacks cannot be saved, since they belong to this process");
  }
  pb::Saved saved;
  saved.set_version(kSavedVersion);
  *saved.mutable_signature() = loaded.signature;
  saved.set_options(loaded.placement.options);
  saved.set_hlox(std::string(loaded.code().hlox()));
  return saved.SerializeAsString();
}

Executable* deserialize(const abi::Deserialize& call) {
  auto saved = parse<pb::Saved>(call.bytes.view());
  if (saved.version() < 1 || saved.version() > kSavedVersion) {
    refuse("the saved executable has format {}, but this release reads 1 to {}; compile it again",
           saved.version(), kSavedVersion);
  }
  const bool has_other_options = call.holds(call.other_options) && call.other_options.size > 0;
  Placement placement(*call.subject,
                      has_other_options ? call.other_options.view() : saved.options());
  // A framework's cache may have stored a tiered program while it was eager. Given the options,
  // it still moves to level 2.
  const client::Client daemon(library_settings());
  client::CompileOptions options = options_for(placement);
  options.label = saved.signature().name();
  client::Tiered tiers(client::load(std::move(*saved.mutable_hlox()), daemon.settings()), daemon,
                       options);
  return new Executable{std::make_shared<Loaded>(*call.subject, std::move(placement),
                                                 std::move(*saved.mutable_signature()),
                                                 std::move(tiers))};
}

}  // namespace

void serve_compiling(Table& table) {
  table.serve<abi::Compile>([](auto& call) { call.answer = compile(call); });
  table.serve<abi::Deserialize>([](auto& call) { call.answer = deserialize(call); });
  table.answer_with_bytes<abi::ExecutableSerialize>(
      [](Executable& executable) { return serialize(*executable.loaded); });
}

}  // namespace hlod::pjrt
