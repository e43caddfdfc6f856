#include "compiler/explain/miss.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <tuple>

#include "compiler/explain/diff/compare.h"
#include "compiler/read/read.h"
#include "proto/why_note.h"
#include "support/error.h"

namespace hlod::daemon {
namespace {

/// A subject's note, and its module if that is needed, opened for a comparison.
class Opened {
 public:
  /// The subject must outlive this. Refuses a note that cannot be read.
  explicit Opened(const why::Subject& subject)
      : subject_(subject),
        note_(why::read_note(subject.note()).value_or(why::Note())),
        graph_(note_) {}

  const why::Subject& subject() const { return subject_; }
  why::Version version() {
    return {note_.sketch(), graph_, [this](std::string_view digest) { return constant(digest); }};
  }

 private:
  std::string_view constant(std::string_view digest) {
    if (subject_.module().empty()) return {};
    if (constants_.empty()) {
      for (const hlo::Literal& literal : hlo::read_module(subject_.module()).literals) {
        constants_.emplace(why::digest_of_constant(literal), literal);
      }
    }
    const auto found = constants_.find(std::string(digest));
    if (found == constants_.end()) return {};
    return found->second;
  }

  const why::Subject& subject_;
  const why::Note note_;
  const why::Graph graph_;
  std::map<std::string, hlo::Literal> constants_;  ///< By digest.
};

why::Subject identify(const why::Question& question, std::string_view module,
                      cuda::Assembler* assembler) {
  compiler::Options options{
      .replicas = static_cast<int>(std::min<uint32_t>(question.replicas(), INT32_MAX)),
      .verify = question.verify(),
      .assembler = assembler};
  if (!question.level().empty()) options.level = question.level();
  if (!question.target().empty()) options.target = question.target();
  const compiler::Compilation compilation(module, options);
  Origin origin = origin_of(compilation);
  why::Subject subject;
  subject.set_key(compilation.key());
  subject.set_name(std::move(origin.name));
  subject.set_family(std::move(origin.family));
  subject.set_note(std::move(origin.note));
  return subject;
}

/// Any edit costs more than none. A changed argument costs more than the few edits that it may
/// seem to explain.
std::tuple<bool, int> cost_of(const why::Comparison& comparison) {
  const int edits = comparison.edits;
  int cost = edits + 3 * comparison.report.count();
  for (const why::Finding& finding : comparison.report.findings) {
    if (edits > 0 && (finding.kind == why::Kind::shape || finding.kind == why::Kind::type))
      cost += 8;
  }
  return {edits > 0, cost};
}

/// Of the similar modules, the one that takes the fewest words to explain.
why::Verdict judge(const why::Lineup& lineup) {
  Opened subject(lineup.subject());
  why::Verdict best;
  std::tuple least{true, INT32_MAX};
  for (const why::Subject& candidate : lineup.earlier()) {
    try {
      Opened earlier(candidate);
      const why::Comparison comparison = why::compare(earlier.version(), subject.version());
      const std::tuple cost = cost_of(comparison);
      if (!comparison.is_similar || cost >= least) continue;
      least = cost;
      best.Clear();
      best.set_earlier_key(candidate.key());
      best.set_earlier_program(candidate.name());
      comparison.report.write(best);
      if (comparison.edits == 0 && comparison.report.count() <= 1) break;
    } catch (const Error&) {
      continue;  // One unreadable entry should not hide the others.
    }
  }
  return best;
}

}  // namespace

Origin origin_of(const compiler::Compilation& compilation) {
  static const std::string release = fmt::format("{} ({:.8})", HLOD_VERSION, compiler::identity());
  why::Outlined outlined = why::outline(compilation.module());
  why::Sketch& sketch = *outlined.note.mutable_sketch();
  sketch.set_level(compilation.options().level);
  sketch.set_target(compilation.options().target);
  sketch.set_replicas(compilation.options().replicas);
  sketch.set_compiler(compilation.options().verify ? release + " with verification" : release);
  return {hlo::printable(why::without_serial(compilation.module().name)),
          std::move(outlined.family), outlined.note.SerializeAsString()};
}

v1::Recompile explain_miss(const Origin& origin, std::string_view precedent) try {
  why::Subject earlier;
  if (precedent.empty() ||
      !earlier.ParseFromArray(precedent.data(), static_cast<int>(precedent.size())))
    return {};
  why::Subject subject;
  subject.set_note(origin.note);
  Opened was(earlier), now(subject);
  const why::Comparison comparison = why::compare(was.version(), now.version());
  if (!comparison.is_similar || comparison.report.count() == 0) return {};

  // What may happen again matters most: a level that the plugin chose, say, only follows a size.
  const std::vector<why::Finding>& findings = comparison.report.findings;
  const auto habit = std::ranges::find_if(findings, [&](const why::Finding& each) {
    return comparison.report.needs_remedy && !each.habit.empty();
  });
  const why::Finding& first = habit == findings.end() ? findings.front() : *habit;
  const int others = comparison.report.count() - 1;
  v1::Recompile recompile;
  recompile.set_earlier_key(earlier.key());
  recompile.set_program(origin.name);
  recompile.set_reason(
      others == 0 ? first.text : first.text + "; and " + why::count_of(others, "other difference"));
  if (comparison.report.needs_remedy) recompile.set_remedy(std::string(why::remedy(first.kind)));
  // One name can cover unrelated graphs, so a program is its name and its ops.
  const bool grows = first.kind == why::Kind::growth;
  if (!first.habit.empty() && earlier.name() == origin.name && (grows || comparison.edits == 0)) {
    const std::string cause =
        fmt::format("{} {} {}", origin.name, grows ? "" : origin.family, first.habit);
    recompile.set_cause(fmt::format("{:016x}", why::hash_of(cause)));
  }
  return recompile;
} catch (const Error&) {
  return {};  // An unreadable note must not fail a compile.
}

std::string answer_why(std::string_view head, std::string_view body, cuda::Assembler* assembler) {
  why::Question question;
  question.ParseFromArray(head.data(), static_cast<int>(head.size()));
  if (!question.is_lineup()) return identify(question, body, assembler).SerializeAsString();
  why::Lineup lineup;
  lineup.ParseFromArray(body.data(), static_cast<int>(body.size()));
  return judge(lineup).SerializeAsString();
}

}  // namespace hlod::daemon
