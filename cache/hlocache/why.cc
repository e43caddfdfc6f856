// hlocache why: what differs between a module and the same user's nearest earlier entry.

#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <set>

#include "cache/hlocache/commands.h"
#include "cache/nearest.h"
#include "proto/fixed.h"
#include "proto/hlox.h"
#include "proto/options.h"
#include "proto/protocol.h"
#include "support/environment.h"
#include "support/files.h"
#include "worker/launch/one_shot.h"

namespace hlod::cache {
namespace {

constexpr size_t kSketchesPerQuery = 64;
constexpr size_t kComparisons = 8;
/// To say which element of a large constant changed, the worker needs both modules. A module above
/// this size is not sent.
constexpr int64_t kLargestModuleSent = 64 << 20;

/// The options that a module would be compiled with. An empty one takes its default.
struct ModuleOptions {
  std::string level;
  std::string target;
  uint32_t replicas = 1;
  std::vector<int> fixed;
};

template <class Answer>
Answer ask_worker(const why::Question& question, std::string_view body) {
  Answer answer;
  answer.ParseFromString(ask_one_shot_worker(Frame::why, question.SerializeAsString(), body).body);
  return answer;
}

why::Subject identify(std::string_view module, const ModuleOptions& options) {
  protocol::check_module_size(module.size());
  why::Question question;
  question.set_level(options.level);
  question.set_target(options.target);
  question.set_replicas(options.replicas);
  question.mutable_fixed()->Add(options.fixed.begin(), options.fixed.end());
  question.set_verify(switch_from_environment("HLOD_VERIFY", false));
  return ask_worker<why::Subject>(question, module);
}

SharedArtifact executable_of(Store& store, const std::string& key) {
  SharedArtifact artifact = store.find_key(key);
  if (!artifact) refuse("the entry {:.12} is gone", key);
  if (!looks_like_hlox(artifact->hlox)) {
    refuse("the entry {:.12} is for the external target {}, and holds no module to compare", key,
           artifact->summary.target);
  }
  return artifact;
}

/// Returns "" if the module is too large, or cannot be read.
std::string module_if_at_hand(Store& store, const std::string& key) try {
  const std::optional<Entry> entry = store.entry(key);
  if (!entry || entry->size > kLargestModuleSent) return "";
  return carried_module(read_hlox(executable_of(store, key)->hlox));
} catch (const Error&) {
  return "";
}

/// Returns this user's requests that led to `key`, newest first.
std::vector<DatedShortcut> requests_for(Store& store, const std::string& key) {
  return store.shortcuts({::getuid(), ShortcutQuery::key, key, kSketchesPerQuery});
}

/// `module` is the subject's module. If it is empty, it is read from the store when needed.
why::Explanation compare_with_nearest(Store& store, const why::Subject& subject,
                                      std::string_view module) {
  const std::vector<DatedShortcut> requests = requests_for(store, subject.key());
  const int64_t before = requests.empty() ? INT64_MAX : requests.back().made;
  const why::Sketch sketch = why::read_note(subject.note()).value().sketch();
  why::Ranking ranking(subject, sketch);
  const auto consider = [&](ShortcutQuery::By by, const std::string& value) {
    ranking.consider(store, {::getuid(), by, value, kSketchesPerQuery, before});
  };
  consider(ShortcutQuery::family, subject.family());
  consider(ShortcutQuery::name, subject.name());
  consider(ShortcutQuery::any, "");
  if (ranking.empty()) return {};

  why::Question question;
  question.set_has_candidates(true);
  why::Candidates candidates;
  *candidates.mutable_subject() = subject;
  for (why::Subject& earlier : std::move(ranking).nearest(kComparisons)) {
    *candidates.add_earlier() = std::move(earlier);
  }
  auto explanation = ask_worker<why::Explanation>(question, candidates.SerializeAsString());

  // A note has only the digest of a large constant, so ask again with the two modules.
  if (std::ranges::none_of(explanation.differences(), [](const why::Difference& difference) {
        return difference.kind() == "constant" && difference.now().empty();
      })) {
    return explanation;
  }
  why::Subject nearest =
      *std::ranges::find(candidates.earlier(), explanation.earlier_key(), &why::Subject::key);
  nearest.set_module(module_if_at_hand(store, nearest.key()));
  candidates.clear_earlier();
  *candidates.add_earlier() = std::move(nearest);
  candidates.mutable_subject()->set_module(module.empty() ? module_if_at_hand(store, subject.key())
                                                          : std::string(module));
  return ask_worker<why::Explanation>(question, candidates.SerializeAsString());
}

std::string as_json(const why::Explanation& explanation) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  if (!google::protobuf::util::MessageToJsonString(explanation, &text, options).ok()) {
    fail(Fault::internal, "cannot write the report as JSON");
  }
  return text;
}

std::string title(const std::string& key, const std::string& program) {
  return program.empty() ? key.substr(0, 12) : fmt::format("{:.12} ({})", key, program);
}

std::string as_text(const why::Explanation& explanation, bool is_module) {
  const std::string subject = title(explanation.key(), explanation.program());
  const bool is_past = explanation.cached();
  std::string text;
  if (is_module && is_past)
    text = fmt::format("This module would hit: it is the entry {}.\n", subject);
  if (explanation.earlier_key().empty()) {
    return text + fmt::format("{} {}: nothing similar {} been compiled before.\n", subject,
                              is_past ? "missed" : "would miss", is_past ? "had" : "has");
  }
  text += fmt::format("{} {}. It differs from the nearest earlier entry, {}:\n\n", subject,
                      is_past ? "missed" : "would miss",
                      title(explanation.earlier_key(), explanation.earlier_program()));
  std::string remedies;
  std::set<std::string> kinds;
  for (const why::Difference& difference : explanation.differences()) {
    text += fmt::format("  {}\n", difference.text());
    if (difference.remedy().empty() || !kinds.insert(difference.kind()).second) continue;
    remedies += fmt::format("Remedy: {}.\n", difference.remedy());
  }
  if (explanation.more_differences() > 0)
    text += fmt::format("  and {} more\n", explanation.more_differences());
  if (const uint32_t count = explanation.consequences(); count > 0) {
    text += fmt::format("\n{} other {} as a result.\n", count,
                        count == 1 ? "instruction differs" : "instructions differ");
  }
  return remedies.empty() ? text : text + "\n" + remedies;
}

std::string format_explanation(why::Explanation explanation, const why::Subject& subject,
                               bool is_cached, bool is_module, bool json) {
  explanation.set_key(subject.key());
  explanation.set_program(subject.name());
  explanation.set_cached(is_cached);
  return json ? as_json(explanation) : as_text(explanation, is_module);
}

/// Takes the names from the user's latest request for the entry. An imported entry has no such
/// request.
why::Subject subject_of(Store& store, const Summary& entry) {
  for (const DatedShortcut& request : requests_for(store, entry.key)) {
    if (request.shortcut.family.empty()) continue;
    std::optional<Shortcut> shortcut = store.find_shortcut(request.request);
    if (shortcut && why::read_note(shortcut->note)) return why::subject_from(std::move(*shortcut));
  }
  const SharedArtifact artifact = executable_of(store, entry.key);
  const HloxSections sections = read_hlox(artifact->hlox);
  why::Subject subject = identify(carried_module(sections),
                                  {entry.level, entry.target, static_cast<uint32_t>(entry.replicas),
                                   fixed_arguments(sections)});
  subject.set_key(entry.key);
  return subject;
}

/// Returns the entry that the user last compiled under `name`, with or without JAX's prefix "jit_".
std::optional<Entry> latest_named(Store& store, const std::string& name) {
  for (const std::string& spelling : {name, "jit_" + name}) {
    const auto found = store.shortcuts({::getuid(), ShortcutQuery::name, spelling});
    if (!found.empty()) return store.entry(found.front().shortcut.key);
  }
  return std::nullopt;
}

std::string explain_module(std::optional<Store>& store, const Arguments& arguments) {
  const std::string module = read_file(arguments.key);
  Level level = parse_client_level(arguments.query.level);
  if (level == Level::tiered) level = Level::o2;
  ModuleOptions options{to_string(level), arguments.target, arguments.replicas.value_or(1)};
  if (!arguments.fixed.empty()) options.fixed = parse_fixed(arguments.fixed);
  const why::Subject subject = identify(module, options);
  if (!store) return format_explanation({}, subject, false, true, arguments.json);
  return format_explanation(compare_with_nearest(*store, subject, module), subject,
                            store->entry(subject.key()).has_value(), true, arguments.json);
}

}  // namespace

Outcome explain(const Arguments& arguments) {
  const std::string& word = arguments.key;
  if (word.empty()) fail(Fault::usage, "name a key, a program or a module's file");
  std::optional<Store> store = Store::open_for_reading(arguments.directory);
  std::error_code absent;
  if (std::filesystem::exists(word, absent) && !std::filesystem::is_directory(word, absent)) {
    return {explain_module(store, arguments)};
  }

  std::optional<Entry> entry = store ? latest_named(*store, word) : std::nullopt;
  if (!entry && word.find_first_not_of("0123456789abcdefABCDEF") != word.npos) {
    refuse("'{}' is no file, no key, and no program that you have compiled into {}", word,
           arguments.directory);
  }
  if (!arguments.query.level.empty() || !arguments.target.empty() || arguments.replicas ||
      !arguments.fixed.empty()) {
    fail(Fault::usage,
         "--level, --target, --replicas and --fixed are for a module: an entry has its own");
  }
  if (!entry) entry = entry_named(store, word, arguments);
  const why::Subject subject = subject_of(*store, entry->summary);
  return {format_explanation(compare_with_nearest(*store, subject, {}), subject, true, false,
                             arguments.json)};
}

}  // namespace hlod::cache
