#include "compiler/explain/miss.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <tuple>

#include "compiler/explain/diff/compare.h"
#include "compiler/read/read.h"
#include "proto/fixed.h"
#include "proto/why_note.h"
#include "support/error.h"
#include "support/text.h"

namespace hlod::why {
namespace {

/// Decodes a subject's note for a comparison, and reads its module only if a large constant is
/// needed.
class Opened {
 public:
  /// The subject must outlive this. Refuses a note that cannot be read.
  explicit Opened(const Subject& subject)
      : subject_(subject), note_(read_note(subject.note()).value_or(Note())), graph_(note_) {}

  const Subject& subject() const { return subject_; }
  Version version() {
    return {note_.sketch(), graph_, [this](std::string_view digest) { return constant(digest); }};
  }

 private:
  std::string_view constant(std::string_view digest) {
    if (subject_.module().empty()) return {};
    if (constants_.empty()) {
      for (const hlo::Literal& literal : hlo::read_module(subject_.module()).literals) {
        constants_.emplace(digest_of_constant(literal), literal);
      }
    }
    const auto found = constants_.find(std::string(digest));
    if (found == constants_.end()) return {};
    return found->second;
  }

  const Subject& subject_;
  const Note note_;
  const Graph graph_;
  std::map<std::string, hlo::Literal> constants_;  ///< By digest.
};

Subject identify(const Question& question, std::string_view module, cuda::Assembler* assembler) {
  const compiler::Options options{
      .level = parse_level(question.level()),
      .target = parse_target(question.target()),
      .replicas = static_cast<int>(std::min<uint32_t>(question.replicas(), INT32_MAX)),
      .fixed = {question.fixed().begin(), question.fixed().end()},
      .verify = question.verify(),
      .assembler = assembler};
  const compiler::Compilation compilation(module, options);
  Fingerprint fingerprint = fingerprint_of(compilation);
  Subject subject;
  subject.set_key(compilation.key());
  subject.set_name(std::move(fingerprint.name));
  subject.set_family(std::move(fingerprint.family));
  subject.set_note(std::move(fingerprint.note));
  return subject;
}

/// Orders comparisons, with the best explanation first. One with no edits beats any that has edits.
/// A changed argument costs more than a few edits, which it may only seem to explain.
std::tuple<bool, int> cost_of(const Comparison& comparison) {
  const int edits = comparison.edits;
  int cost = edits + 3 * comparison.report.count();
  for (const Finding& finding : comparison.report.findings) {
    if (edits > 0 && (finding.kind == Kind::shape || finding.kind == Kind::type)) cost += 8;
  }
  return {edits > 0, cost};
}

/// Compares the subject with each candidate, and returns the shortest explanation.
Explanation compare_with_nearest(const Candidates& candidates) {
  Opened subject(candidates.subject());
  Explanation best;
  std::tuple least{true, INT32_MAX};
  for (const Subject& candidate : candidates.earlier()) {
    try {
      Opened earlier(candidate);
      const Comparison comparison = compare(earlier.version(), subject.version());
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

Fingerprint fingerprint_of(const compiler::Compilation& compilation) {
  static const std::string release = fmt::format("{} ({:.8})", HLOD_VERSION, compiler::identity());
  Outlined outlined = outline(compilation.module());
  Sketch& sketch = *outlined.note.mutable_sketch();
  sketch.set_level(to_string(compilation.options().level));
  sketch.set_target(to_string(compilation.options().target));
  sketch.set_replicas(compilation.options().replicas);
  if (const auto& fixed = compilation.options().fixed; !fixed.empty()) {
    sketch.set_fixed(fixed_to_string(fixed));
  }
  sketch.set_compiler(compilation.options().verify ? release + " with verification" : release);
  return {hlo::printable(without_serial(compilation.module().name)), std::move(outlined.family),
          outlined.note.SerializeAsString()};
}

v1::Recompile explain_miss(const Fingerprint& fingerprint, std::string_view nearest_entry) try {
  Subject earlier;
  if (nearest_entry.empty() ||
      !earlier.ParseFromArray(nearest_entry.data(), static_cast<int>(nearest_entry.size())))
    return {};
  Subject subject;
  subject.set_note(fingerprint.note);
  Opened was(earlier), now(subject);
  const Comparison comparison = compare(was.version(), now.version());
  if (!comparison.is_similar || comparison.report.count() == 0) return {};

  // A cause that may recur is the most useful one to report. A change of level under `auto`, for
  // example, only follows from a change of size.
  const std::vector<Finding>& findings = comparison.report.findings;
  const auto recurring = std::ranges::find_if(findings, [&](const Finding& each) {
    return comparison.report.needs_remedy && !each.recurrence_key.empty();
  });
  const Finding& first = recurring == findings.end() ? findings.front() : *recurring;
  const int others = comparison.report.count() - 1;
  v1::Recompile recompile;
  recompile.set_earlier_key(earlier.key());
  recompile.set_program(fingerprint.name);
  recompile.set_reason(others == 0 ? first.text
                                   : first.text + "; and " + count_of(others, "other difference"));
  if (comparison.report.needs_remedy) recompile.set_remedy(std::string(remedy(first.kind)));
  // Unrelated graphs can share a name, so a program is identified by its name and its ops.
  const bool grows = first.kind == Kind::growth;
  if (!first.recurrence_key.empty() && earlier.name() == fingerprint.name &&
      (grows || comparison.edits == 0)) {
    const std::string cause = fmt::format("{} {} {}", fingerprint.name,
                                          grows ? "" : fingerprint.family, first.recurrence_key);
    recompile.set_cause(fmt::format("{:016x}", hash_of(cause)));
  }
  return recompile;
} catch (const Error&) {
  return {};  // An unreadable note must not fail a compile.
}

std::string answer_why(std::string_view head, std::string_view body, cuda::Assembler* assembler) {
  Question question;
  question.ParseFromArray(head.data(), static_cast<int>(head.size()));
  if (!question.has_candidates()) return identify(question, body, assembler).SerializeAsString();
  Candidates candidates;
  candidates.ParseFromArray(body.data(), static_cast<int>(body.size()));
  return compare_with_nearest(candidates).SerializeAsString();
}

}  // namespace hlod::why
