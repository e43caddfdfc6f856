#include "client/neuron/command.h"

#include <strings.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "support/error.h"

namespace hlod::neuron {
namespace {

namespace fs = std::filesystem;

struct Flag {
  std::string name;
  std::optional<std::string> value;
};

/// A negative number, such as "-1", is not a flag.
bool is_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
}

bool is_one_of(const std::string& word, std::initializer_list<const char*> choices) {
  return std::ranges::any_of(choices,
                             [&](const char* each) { return !::strcasecmp(word.c_str(), each); });
}

Flag split(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals != std::string::npos) return {word.substr(0, equals), word.substr(equals + 1)};
  if (word.starts_with("-O") && word.size() > 2) return {"-O", word.substr(2)};
  return {word};
}

const std::string& value_of(const Flag& flag) {
  if (!flag.value || flag.value->empty()) fail(Fault::usage, "{} needs a value", flag.name);
  return *flag.value;
}

/// Pairs each flag with its value, and returns the flags. The other words go to `inputs`.
std::vector<Flag> pair_up(std::span<const std::string> words, std::vector<std::string>& inputs,
                          const fs::path& directory) {
  std::vector<Flag> flags;
  std::optional<size_t> took_a_file;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!is_flag(*word)) {
      inputs.push_back(*word);
      continue;
    }
    Flag& flag = flags.emplace_back(split(*word));
    // The value of a flag such as --tensorizer-options is itself a list of flags.
    const auto has_next = [&] {
      return word + 1 != words.end() && (!is_flag(word[1]) || flag.name.ends_with("-options"));
    };
    if (flag.value || flag.name.starts_with("--enable-") || !has_next()) continue;
    flag.value = *++word;

    std::error_code absent;
    const bool names_output = is_one_of(flag.name, {"--output", "-o", "--logfile"});
    if (!names_output && fs::is_regular_file(directory / *word, absent)) {
      took_a_file = flags.size() - 1;
    }
    // This one flag takes several words, as in "--pipeline compile SaveTemps".
    while (flag.name == "--pipeline" && has_next() && !fs::exists(directory / word[1], absent)) {
      *flag.value += " " + *++word;
    }
  }
  if (inputs.empty() && took_a_file) {
    inputs.push_back(std::exchange(flags[*took_a_file].value, std::nullopt).value_or(""));
  }
  return flags;
}

}  // namespace

NeuronCommand parse_neuron_command(std::span<const std::string> words, const fs::path& directory) {
  NeuronCommand command;
  if (!words.empty() && words[0] == "compile") words = words.subspan(1);
  for (const Flag& flag : pair_up(words, command.inputs, directory)) {
    if (flag.name == "--framework") {
      if (is_one_of(value_of(flag), {"XLA"})) continue;
      fail(Fault::usage, "the only framework is XLA, not '{}'", value_of(flag));
    } else if (flag.name == "--target") {
      command.target = parse_target(value_of(flag));
    } else if (flag.name == "--output" || flag.name == "-o") {
      command.output = value_of(flag);
    } else if (flag.name == "--logfile") {
      command.logfile = directory / value_of(flag);
    } else if (flag.name == "-O" || flag.name == "--optlevel") {
      command.level = parse_level(value_of(flag));
    } else {
      command.flags.push_back(flag.value ? flag.name + "=" + *flag.value : flag.name);
    }
  }
  for (std::string& input : command.inputs) input = directory / input;
  command.output = directory / command.output;
  return command;
}

}  // namespace hlod::neuron
