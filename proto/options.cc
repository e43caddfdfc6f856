#include "proto/options.h"

#include <algorithm>

#include "support/error.h"

namespace hlod {
namespace {

// These two are in the order of their enums.
constexpr std::string_view kLevelNames[] = {"eager", "1", "2", "3", "auto", "tiered"};
constexpr std::string_view kIsaNames[] = {"portable", "avx2", "avx512"};

constexpr std::pair<std::string_view, int> kArchitectures[] = {{"cuda:sm_80", 80},
                                                               {"cuda:sm_90", 90}};
constexpr std::string_view kCpuPrefix = "cpu:", kFastSuffix = ":fast";

/// Accepts the levels from `eager` to `last`.
Level parse_level_up_to(Level last, std::string_view text) {
  if (text.empty()) return kDefaultLevel;
  if (text == "0") return Level::eager;
  const auto names = std::span(kLevelNames).first(static_cast<size_t>(last) + 1);
  if (const auto found = std::ranges::find(names, text); found != names.end()) {
    return static_cast<Level>(found - names.begin());
  }
  std::string known = "eager (or 0)";
  for (size_t i = 1; i < names.size(); ++i) {
    known.append(i + 1 < names.size() ? ", " : " and ").append(names[i]);
  }
  fail(Fault::usage, "there is no level '{:.100}'; the levels are {}", text, known);
}

std::optional<CpuTarget> parse_cpu_target(std::string_view text) {
  if (text.empty() || text == "cpu") return CpuTarget{};
  if (!text.starts_with(kCpuPrefix)) return std::nullopt;
  const std::optional<Isa> isa = isa_named(text.substr(kCpuPrefix.size()));
  return isa ? std::optional(CpuTarget{isa}) : std::nullopt;
}

std::optional<CudaTarget> parse_cuda_target(std::string_view text) {
  const bool fast = text.ends_with(kFastSuffix);
  if (fast) text.remove_suffix(kFastSuffix.size());
  if (text == "cuda") return CudaTarget{std::nullopt, fast};
  for (const auto& [spelling, architecture] : kArchitectures) {
    if (text == spelling) return CudaTarget{architecture, fast};
  }
  return std::nullopt;
}

}  // namespace

std::string_view name(Level level) { return kLevelNames[static_cast<int>(level)]; }

Level parse_level(std::string_view text) { return parse_level_up_to(Level::automatic, text); }

Level parse_client_level(std::string_view text) { return parse_level_up_to(Level::tiered, text); }

std::string_view name(Isa isa) { return kIsaNames[static_cast<int>(isa)]; }

std::optional<Isa> isa_named(std::string_view name) {
  const auto* found = std::ranges::find(kIsaNames, name);
  if (found == std::end(kIsaNames)) return std::nullopt;
  return static_cast<Isa>(found - kIsaNames);
}

std::string to_string(const Target& target) {
  if (const auto* cpu = std::get_if<CpuTarget>(&target)) {
    return cpu->isa ? fmt::format("{}{}", kCpuPrefix, name(*cpu->isa)) : "cpu";
  }
  if (const auto* gpu = std::get_if<CudaTarget>(&target)) {
    std::string text = gpu->architecture ? fmt::format("cuda:sm_{}", *gpu->architecture) : "cuda";
    if (gpu->fast) text += kFastSuffix;
    return text;
  }
  return std::get<OtherTarget>(target).name;
}

Target parse_target(std::string_view text) {
  if (const auto cpu = parse_cpu_target(text)) return *cpu;
  if (const auto gpu = parse_cuda_target(text)) return *gpu;
  return OtherTarget{std::string(text)};
}

void reject_target(const OtherTarget& unknown, std::span<const std::string> configured) {
  std::string others;
  for (const std::string& name : configured) others.append(name).append(", ");
  fail(Fault::usage,
       "there is no target '{:.100}'; the targets are {}cpu, cpu:portable, cpu:avx2, cpu:avx512, "
       "cuda, cuda:sm_80 and cuda:sm_90, and those for cuda with :fast at the end",
       unknown.name, others);
}

}  // namespace hlod
