#include "client/progress/display.h"
#include "client/tiered/load.h"
#include "sdk/c/settings.h"
#include "sdk/pjrt/constants.h"
#include "sdk/pjrt/executable.h"
#include "sdk/pjrt/hooks.h"
#include "sdk/pjrt/identity.h"
#include "sdk/pjrt/partitions.h"
#include "sdk/pjrt/stablehlo/translate.h"
#include "sdk/pjrt/table.h"
#include "sdk/pjrt/target.h"
#include "support/environment.h"
#include "support/sha256.h"

namespace hlod::pjrt {
namespace {

/// Of pb::Saved, and of the pb::Signature in it.
constexpr int kFormat = 1;

/// Begins what comes as a saved executable, but stands for a program: see hlod_jax/_stand_in.py.
constexpr std::string_view kStandIn = "hlod.StandIn.";

/// The compile option by which hlod_jax/_interrupts.py numbers a compile.
constexpr std::string_view kTicket = "hlod_ticket";

int64_t ticket_in(std::string_view options) {
  int64_t ticket = 0;
  const auto read = parse<pb::CompileOptions>(options);
  for (const auto& option : read.named()) {
    if (option.name() == kTicket) ticket = option.value().number();
  }
  return ticket;
}

/// A ticket means nothing to another process, and would make equal executables differ.
std::string without_ticket(std::string_view options) {
  auto read = parse<pb::CompileOptions>(options);
  auto& named = *read.mutable_named();
  const auto is_ticket = [](const auto& option) { return option.name() == kTicket; };
  named.erase(std::remove_if(named.begin(), named.end(), is_ticket), named.end());
  return read.SerializeAsString();
}

bool calls_host(const hlo::Module& module) {
  return std::ranges::any_of(module.computations(), [](const hlo::Computation& computation) {
    return std::ranges::any_of(computation.instructions(), [](const std::string& instruction) {
      return instruction.find("hlod.Host") != std::string::npos;
    });
  });
}

/// One program's way from the framework's bytes to a loaded executable.
class Compilation {
 public:
  Compilation(Client& owner, std::string_view options) : owner_(owner), placement_(owner, options) {
    options_ =
        client::for_this_process({.level = parse_client_level(environment_variable("HLOD_LEVEL")),
                                  .target = target(),
                                  .replicas = placement_.count(),
                                  .on_progress = display_.listener()});
    options_.interrupted = [ticket = ticket_in(options)] { return is_abandoned(ticket); };
    // Only the CPU has an interpreter that saves small programs their code generation.
    chooses_level_ = environment_variable("HLOD_LEVEL").empty() && residence() == Residence::host;
    // Processes that share collectives must run one schedule.
    const bool is_shared = placement_.local_devices.size() < placement_.devices.size();
    if (options_.level == Level::tiered && is_shared) options_.level = Level::o2;
  }

  Executable* from_hlo(std::string_view bytes) {
    if (placement_.partitions > 1) return from_module(parse<hlo::Module>(bytes));
    // The parsed module is gone before the answer comes, which may be as large.
    pb::Signature signature;
    {
      const auto module = parse<hlo::Module>(bytes);
      signature = signature_of(module);
      choose_options(module);
    }
    return send(signature, bytes);
  }

  /// Converting costs many times what a hit does, so this first asks by the bytes' digest.
  Executable* from_stablehlo(std::string_view bytes) {
    const auto& open = placement_.build.open_results();
    options_.alias = Sha256()
                         .field("plugin", identity())
                         .field("level", chooses_level_ ? "" : name(options_.level))
                         .field("target", to_string(options_.target))
                         .field("replicas", placement_.replicas)
                         .field("partitions", placement_.partitions)
                         .field("open results", std::string(open.begin(), open.end()))
                         .field("stablehlo", bytes)
                         .hex();
    client::CompileOptions question = options_;
    question.on_miss =
        v1::CompileRequest::REPORT;  // An unknown alias is no miss to a strict caller.
    v1::CompileResponse known = client::Client(settings_).compile({}, question);
    if (known.executable().empty()) return from_module(to_hlo(bytes));
    const auto signature = parse<pb::Signature>(known.alias_note());
    return load(signature, std::move(known));
  }

 private:
  static hlo::Module to_hlo(std::string_view stablehlo) {
    std::optional<hlo::Module> translated = stablehlo::translate(print_stablehlo(stablehlo));
    return translated ? std::move(*translated) : parse<hlo::Module>(convert_stablehlo(stablehlo));
  }

  Executable* from_module(hlo::Module module) {
    declare_constants(module);
    pb::Signature signature = placement_.partitions > 1
                                  ? partitions_to_replicas(module, placement_.build)
                                  : signature_of(module);
    signature.set_calls_host(calls_host(module));
    choose_options(module);
    const std::string bytes = serialize_with_constants(std::move(module));
    return send(signature, bytes);
  }

  void choose_options(const hlo::Module& module) {
    if (chooses_level_) options_.level = parse_level(default_level(module));
    options_.label = module.name();
    // Code outside a jit meets many shapes by its nature, and has no program to mend.
    if (is_library_call(module)) settings_.recompiles_to_warn = 0;
  }

  Executable* send(const pb::Signature& signature, std::string_view module) {
    if (!options_.alias.empty()) options_.alias_note = signature.SerializeAsString();
    return load(signature, client::Client(settings_).compile(module, options_));
  }

  Executable* load(const pb::Signature& signature, v1::CompileResponse compiled) {
    return new Executable{std::make_shared<Loaded>(
        owner_, std::move(placement_), signature,
        client::Tiered(std::move(compiled), client::Client(settings_), options_))};
  }

  Client& owner_;
  Placement placement_;
  client::Settings settings_ = library_settings();
  client::ProgressDisplay display_;
  client::CompileOptions options_;
  bool chooses_level_;
};

Executable* compile(const abi::Compile& call) {
  Compilation compilation(*call.subject, call.options.view());
  const std::string_view bytes(call.program->code, call.program->bytes);
  const std::string_view format = call.program->format.view();
  if (format == "hlo") return compilation.from_hlo(bytes);
  if (format == "mlir") return compilation.from_stablehlo(bytes);
  refuse("not supported: programs in the format '{}'", format);
}

std::string serialize(const Loaded& loaded) {
  if (loaded.signature.calls_host()) {
    refuse("a program with callbacks cannot be saved, since they belong to this process");
  }
  pb::Saved saved;
  saved.set_version(kFormat);
  *saved.mutable_signature() = loaded.signature;
  saved.set_options(without_ticket(loaded.placement.options));
  saved.set_hlox(loaded.code().hlox());
  return saved.SerializeAsString();
}

Executable* deserialize(const abi::Deserialize& call) {
  const std::string_view other_options =
      call.holds(call.other_options) ? call.other_options.view() : "";
  if (call.bytes.view().starts_with(kStandIn)) {
    return Compilation(*call.subject, other_options).from_stablehlo(call.bytes.view());
  }
  auto saved = parse<pb::Saved>(call.bytes.view());
  if (saved.version() != kFormat) {
    refuse("the saved executable has format {}, but this release reads {}; compile it again",
           saved.version(), kFormat);
  }
  Placement placement(*call.subject, other_options.empty() ? saved.options() : other_options);
  client::Tiered code(client::load(std::move(*saved.mutable_hlox()), library_settings()));
  return new Executable{std::make_shared<Loaded>(*call.subject, std::move(placement),
                                                 saved.signature(), std::move(code))};
}

}  // namespace

void serve_compiling(Table& table) {
  table.serve<abi::Compile>([](auto& call) { call.answer = compile(call); });
  table.serve<abi::Deserialize>([](auto& call) { call.answer = deserialize(call); });
  table.hand_over<abi::ExecutableSerialize>(
      [](Executable& executable) { return serialize(*executable.loaded); });
}

}  // namespace hlod::pjrt
