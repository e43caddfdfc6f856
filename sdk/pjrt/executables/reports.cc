#include "sdk/pjrt/executables/reports.h"

#include <cstring>

#include "sdk/c/settings.h"
#include "sdk/pjrt/executables/optimized_program.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

v1::Description ask_for_description(const Loaded& loaded, const hlod::Executable& code) {
  const client::CompileOptions options{
      .target = code.target(),
      .on_miss = v1::CompileRequest::REPORT,
      .label = fmt::format("description of {}", loaded.signature.name()),
      .describe_with_signature = loaded.signature.SerializeAsString()};
  v1::Description description;
  const client::Client daemon(library_settings());
  if (!description.ParseFromString(daemon.compile(code.hlox(), options).details.description())) {
    fail(Fault::environment, "the daemon's description of the program cannot be read");
  }
  return description;
}

abi::Option real_option(std::string_view name, double value) {
  abi::Option option{{sizeof option}, name, abi::Option::real};
  option.real_number = static_cast<float>(value);
  option.length = 1;
  return option;
}

/// Calls `visit` with the sharding of each array and token.
void for_each_member(const hlo::Sharding& sharding, const auto& visit) {
  if (sharding.kind() != hlo::Sharding::TUPLE) visit(sharding.SerializeAsString());
  for (const hlo::Sharding& member : sharding.members()) visit(member.SerializeAsString());
}

}  // namespace

const Reports::Described& Reports::described(const Loaded& loaded, const hlod::Executable& code) {
  std::unique_lock lock(mutex_);
  if (const auto known = by_tier_.find(&code); known != by_tier_.end()) return known->second;
  lock.unlock();
  Described made{ask_for_description(loaded, code)};
  const v1::Costs& costs = made.description.costs();
  made.costs = {real_option("flops", costs.flops()),
                real_option("transcendentals", costs.transcendentals()),
                real_option("bytes accessed", costs.bytes_accessed())};
  lock.lock();
  return by_tier_.try_emplace(&code, std::move(made)).first->second;
}

void Reports::give_program(const Loaded& loaded, abi::Program& program) {
  if (!program.code || !measured_tier_) measured_tier_ = &loaded.code();
  const std::string bytes =
      loaded.owner.shows_programs
          ? optimized_program(loaded,
                              parse<hlo::Module>(description(loaded, *measured_tier_).module()))
          : optimized_program(loaded, opaque_module(loaded.signature, *measured_tier_));
  program.format = std::string_view("hlo_with_config");
  if (program.code) {
    if (program.bytes < bytes.size()) refuse("the module does not fit in {} bytes", program.bytes);
    std::memcpy(program.code, bytes.data(), bytes.size());
  }
  program.bytes = bytes.size();
}

abi::Counted<abi::Option> Reports::costs(const Loaded& loaded) {
  const auto& costs = described(loaded, loaded.code()).costs;
  return {costs.size(), costs.data()};
}

Reports::TextList::TextList(std::vector<std::string> given) : texts(std::move(given)) {
  for (const std::string& text : texts) {
    starts.push_back(text.data());
    sizes.push_back(text.size());
  }
}

abi::Texts Reports::shardings(std::optional<TextList>& list, const auto& wholes) {
  const std::lock_guard lock(mutex_);
  if (!list) {
    std::vector<std::string> texts;
    for (const hlo::Sharding& whole : wholes) {
      for_each_member(whole, [&](std::string text) { texts.push_back(std::move(text)); });
    }
    list.emplace(std::move(texts));
  }
  return {list->texts.size(), list->starts.data(), list->sizes.data()};
}

abi::Texts Reports::parameter_shardings(const Loaded& loaded) {
  return shardings(parameter_shardings_, loaded.signature.parameter_shardings());
}

abi::Texts Reports::result_shardings(const Loaded& loaded) {
  const v1::Signature& signature = loaded.signature;
  return shardings(result_shardings_, std::span(&signature.result_sharding(),
                                                signature.has_result_sharding() ? 1 : 0));
}

void serve_reports(Table& table) {
  table.serve<abi::ExecutableProgram>([](auto& call) {
    const Loaded& loaded = *call.subject->loaded;
    loaded.reports.give_program(loaded, *call.answer);
  });
  table.answer<abi::ExecutableCosts>(
      [](Executable& self) { return self.loaded->reports.costs(*self.loaded); });

  // Without this extension, jaxlib would ask for the optimized program after every compile.
  static abi::ShardingsExtension extension{
      {},
      function_for<abi::Shardings>([](auto& call) {
        call.answer = call.subject->loaded->reports.parameter_shardings(*call.subject->loaded);
      }),
      function_for<abi::Shardings>([](auto& call) {
        call.answer = call.subject->loaded->reports.result_shardings(*call.subject->loaded);
      })};
  table.extend(extension);
}

}  // namespace hlod::pjrt
