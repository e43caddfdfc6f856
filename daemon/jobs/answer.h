// The result of a compile request, before a transport encodes it.
#pragma once

#include "cache/artifact.h"
#include "proto/service.pb.h"

namespace hlod::daemon {

struct Answer {
  /// Callers see `unsent` as "absent". It means that nothing can be said without the module.
  enum Source { miss, hit, remote, joined, absent, unsent };

  Source source = miss;
  cache::SharedArtifact artifact;  ///< Null if it is absent.
  v1::CompileResponse details;     ///< Fields for this caller alone, which are not cached.
};

std::string_view name(Answer::Source source);

/// Builds an answer from a worker's or a fleet member's response. The executable and its summary
/// move into the artifact.
Answer answer_from(v1::CompileResponse response, std::string executable);

/// Returns the response without the executable, which each transport sends in its own way.
v1::CompileResponse describe(const Answer& answer);

}  // namespace hlod::daemon
