#pragma once

#include "compiler/compiler.h"
#include "proto/channel.h"

namespace hlod::worker {

// These do the job that a frame opens, and answer it. They throw only if the parent has gone.

/// For a confined worker.
void serve_job(Channel& parent, Frame job, const compiler::PhaseListener& on_phase);
/// For a runner, which hands the module to an external compiler unread.
void serve_external_job(Channel& parent, Frame job);

}  // namespace hlod::worker
