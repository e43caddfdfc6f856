#include "daemon/config/config_file.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "daemon/config/settings.h"
#include "proto/options.h"
#include "support/descriptor.h"
#include "support/error.h"

namespace hlod::daemon {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using Keys = std::vector<std::string_view>;

constexpr int kVersion = 1;
constexpr size_t kLargestFile = 1 << 20;

/// A value, and the keys that lead to it, as in "targets.trn1.command".
struct Node {
  const json& value;
  std::string place;

  Node operator[](const std::string& key) const {
    return {value.at(key), place.empty() ? key : place + "." + key};
  }

  [[noreturn]] void reject(std::string_view reason) const {
    fail(Fault::usage, "\"{:.200}\": {}", place, reason);
  }

  void expect(bool is_right, std::string_view wanted) const {
    if (!is_right) reject(fmt::format("expected {}, found {}", wanted, value.type_name()));
  }

  std::string string() const {
    expect(value.is_string(), "a string");
    const auto& text = value.get_ref<const std::string&>();
    if (text.find('\0') != std::string::npos) reject("a string may not hold \\u0000");
    return text;
  }

  std::string word() const {
    expect(value.is_string() || value.is_number(), "a string or a number");
    return value.is_string() ? string() : value.dump();
  }

  std::vector<std::string> list(std::string (Node::*read_item)() const) const {
    expect(value.is_array(), "an array");
    std::vector<std::string> items;
    for (const json& item : value) {
      items.push_back((Node{item, fmt::format("{}[{}]", place, items.size())}.*read_item)());
    }
    return items;
  }
};

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (std::tolower(letter) != to[i - 1]);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

void check_keys(const Node& object, const Keys& known) {
  for (const auto& [key, value] : object.value.items()) {
    if (std::ranges::count(known, key) > 0) continue;
    const auto distance = [&typed = key](std::string_view to) { return edit_distance(typed, to); };
    const std::string_view nearest = std::ranges::min(known, {}, distance);
    if (distance(nearest) <= nearest.size() / 2) {
      object[key].reject(fmt::format("there is no such key; did you mean \"{}\"?", nearest));
    }
    std::string all;
    for (const std::string_view name : known) all.append(all.empty() ? "" : ", ").append(name);
    object[key].reject("there is no such key; the keys are " + all);
  }
}

std::vector<std::string> read_command(const Node& target, const std::string& key,
                                      const fs::path& folder) {
  if (!target.value.contains(key)) target.reject(fmt::format("\"{}\" is missing", key));
  std::vector<std::string> command = target[key].list(&Node::string);
  if (command.empty() || command[0].empty()) target[key].reject("it must start with a program");
  if (command[0].find('/') != std::string::npos) command[0] = folder / command[0];
  return command;
}

std::vector<std::string> read_variables(const Node& node) {
  const std::vector<std::string> names = node.list(&Node::string);
  std::vector<std::string> variables;
  // They are sorted, since their order would otherwise change a key.
  for (const std::string& name : std::set(names.begin(), names.end())) {
    if (name.empty() || name.find('=') != name.npos) {
      node.reject("list only the names of variables: their values are the daemon's");
    }
    if (const char* value = std::getenv(name.c_str())) variables.push_back(name + "=" + value);
  }
  return variables;
}

ExternalTarget read_target(const std::string& name, const Node& node, const fs::path& folder) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    node.reject("a target's name has only letters, digits, '.', '_' and '-'");
  }
  if (!is_other(parse_target(name))) node.reject("that is hlod's own target");
  node.expect(node.value.is_object(), "an object");
  check_keys(node, {"command", "version_command", "allowed_flags", "environment"});
  ExternalTarget target{.name = name};
  target.command = read_command(node, "command", folder);
  target.version_command = read_command(node, "version_command", folder);
  if (node.value.contains("allowed_flags")) {
    target.allowed_flags = node["allowed_flags"].list(&Node::string);
  }
  if (node.value.contains("environment")) target.variables = read_variables(node["environment"]);
  return target;
}

std::string text_of(const Node& node, Setting::Form form, const fs::path& folder) {
  if (form == Setting::list && node.value.is_array()) {
    std::string text;
    for (const std::string& item : node.list(&Node::word)) text += item + ",";
    return text;
  }
  if (form == Setting::number || form == Setting::list) return node.word();
  std::string text = node.string();
  if (form != Setting::path || text.empty()) return text;
  if (text.starts_with("~/")) node.reject("'~' is not expanded here: write the whole path");
  return folder / text;
}

void apply(const Node& root, const fs::path& folder, Config& config) {
  if (!root.value.is_object()) fail(Fault::usage, "it must hold a JSON object");
  if (root.value.contains("version") && root["version"].value != kVersion) {
    root["version"].reject(
        fmt::format("this hlod reads only version {}, written as a number", kVersion));
  }
  Keys keys = {"version", "targets"};
  for (const Setting& setting : settings()) keys.push_back(setting.key);
  check_keys(root, keys);

  for (const Setting& setting : settings()) {
    if (!root.value.contains(setting.key)) continue;
    const Node node = root[std::string(setting.key)];
    const std::string text = text_of(node, setting.form, folder);
    try {
      setting.set(config, text);
    } catch (const Error& error) {
      node.reject(error.what());
    }
  }
  if (!root.value.contains("targets")) return;
  const Node targets = root["targets"];
  targets.expect(targets.value.is_object(), "an object");
  for (const auto& [name, value] : targets.value.items()) {
    config.targets.push_back(read_target(name, targets[name], folder));
  }
}

/// Rejects a repeated key, which the parser would silently overwrite.
class DuplicateCheck {
 public:
  bool operator()(int /*depth*/, json::parse_event_t event, const json& parsed) {
    if (event == json::parse_event_t::object_start) open_.emplace_back();
    if (event == json::parse_event_t::object_end) open_.pop_back();
    if (event != json::parse_event_t::key) return true;
    open_.back().key = parsed.get<std::string>();
    if (open_.back().seen.insert(open_.back().key).second) return true;
    std::string place;
    for (const Object& object : open_) place += "." + object.key;
    Node{parsed, place.substr(1)}.reject("it is given twice");
  }

 private:
  struct Object {
    std::set<std::string> seen;
    std::string key;
  };
  std::vector<Object> open_;
};

json parse(const fs::path& file) {
  std::ifstream stream(file);
  std::string text(kLargestFile + 1, '\0');
  if (stream) text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  if (!stream.is_open() || stream.bad()) fail(Fault::usage, "cannot read it: {}", describe_errno());
  if (text.size() > kLargestFile) fail(Fault::usage, "it is over the limit of 1 MiB");
  if (text.find('\0') != std::string::npos) fail(Fault::usage, "it must be text in UTF-8");
  try {
    return json::parse(text, DuplicateCheck(), /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const json::exception& error) {
    // The library's message starts with an error code, and ends by quoting input that may be
    // secret. Both are cut off.
    std::string_view reason = error.what();
    reason = reason.substr(0, reason.find("; last read")).substr(reason.find("] ") + 2);
    fail(Fault::usage, "it is not valid JSON: {}", reason);
  }
}

}  // namespace

void apply_config_file(const fs::path& file, Config& config) try {
  apply({parse(file)}, fs::absolute(file).parent_path(), config);
} catch (const Error& error) {
  fail(Fault::usage, "{}: {}", file.string(), error.what());
}

}  // namespace hlod::daemon
