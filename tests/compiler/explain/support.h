#pragma once

#include <fmt/core.h>

#include "cache/nearest.h"
#include "compiler/explain/miss.h"
#include "tests/catch.h"

namespace hlod::why {

using Catch::Matchers::EndsWith;
using Catch::Matchers::StartsWith;

inline Subject subject_of(const std::string& module, const compiler::Options& options = {}) {
  const compiler::Compilation compilation(module, options);
  const Fingerprint fingerprint = fingerprint_of(compilation);
  Subject subject =
      subject_from({compilation.key(), 0, fingerprint.name, fingerprint.family, fingerprint.note});
  subject.set_module(module);
  return subject;
}

/// What `hlocache why` learns from a worker.
inline Explanation explanation_of(const std::vector<Subject>& earlier, const Subject& now) {
  Question question;
  question.set_has_candidates(true);
  Candidates candidates;
  candidates.mutable_earlier()->Add(earlier.begin(), earlier.end());
  *candidates.mutable_subject() = now;
  Explanation explanation;
  explanation.ParseFromString(
      answer_why(question.SerializeAsString(), candidates.SerializeAsString(), nullptr));
  return explanation;
}

/// A line for each difference.
inline std::string differences(const Subject& was, const Subject& now) {
  const Explanation explanation = explanation_of({was}, now);
  if (explanation.earlier_key().empty()) return "nothing similar";
  std::string text;
  for (const Difference& difference : explanation.differences()) {
    text += (text.empty() ? "" : "\n") + difference.text();
  }
  return text;
}

inline std::string differences(const std::string& was, const std::string& now) {
  return differences(subject_of(was), subject_of(now));
}

/// What a daemon returns with a miss.
inline v1::Recompile recompile(const Subject& was, const Subject& now) {
  return explain_miss({now.name(), now.family(), now.note()}, was.SerializeAsString());
}

inline std::string from_line(int line) {
  return fmt::format(R"(, metadata={{source_file="/home/ada/train.py" source_line={}}})", line);
}

}  // namespace hlod::why
