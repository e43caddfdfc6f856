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
  const daemon::Origin origin = daemon::origin_of(compilation);
  Subject subject = subject_from({compilation.key(), 0, origin.name, origin.family, origin.note});
  subject.set_module(module);
  return subject;
}

/// What `hlocache why` learns from a worker.
inline Verdict verdict_on(const std::vector<Subject>& earlier, const Subject& now) {
  Question question;
  question.set_is_lineup(true);
  Lineup lineup;
  lineup.mutable_earlier()->Add(earlier.begin(), earlier.end());
  *lineup.mutable_subject() = now;
  Verdict verdict;
  verdict.ParseFromString(
      daemon::answer_why(question.SerializeAsString(), lineup.SerializeAsString(), nullptr));
  return verdict;
}

/// A line for each difference.
inline std::string differences(const Subject& was, const Subject& now) {
  const Verdict verdict = verdict_on({was}, now);
  if (verdict.earlier_key().empty()) return "nothing similar";
  std::string text;
  for (const Difference& difference : verdict.differences()) {
    text += (text.empty() ? "" : "\n") + difference.text();
  }
  return text;
}

inline std::string differences(const std::string& was, const std::string& now) {
  return differences(subject_of(was), subject_of(now));
}

/// What a daemon returns with a miss.
inline v1::Recompile recompile(const Subject& was, const Subject& now) {
  return daemon::explain_miss({now.name(), now.family(), now.note()}, was.SerializeAsString());
}

inline std::string from_line(int line) {
  return fmt::format(R"(, metadata={{source_file="/home/ada/train.py" source_line={}}})", line);
}

}  // namespace hlod::why
