#pragma once

#include "cache/artifact.h"
#include "proto/service.pb.h"

namespace hlod::daemon {

struct Answer {
  enum Source { miss, hit, remote, joined, absent };

  Source source = miss;
  cache::SharedArtifact artifact;  ///< Null if it is absent.
  v1::CompileResponse details;     ///< The fields that are for this caller, and not the artifact's.
};

std::string_view name(Answer::Source source);

/// From a worker's last word. Its executable and summary move into the artifact.
Answer answer_from(v1::CompileResponse response, std::string executable);

/// All of the response but the executable, which each transport sends in its own way.
v1::CompileResponse describe(const Answer& answer);

}  // namespace hlod::daemon
