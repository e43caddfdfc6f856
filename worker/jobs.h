// The jobs that a worker serves. proto/channel.h describes the frames of each.
#pragma once

#include "compiler/compiler.h"
#include "proto/channel.h"

namespace hlod::worker {

// These run the job that a frame starts, and send its answer. They throw only if the parent has
// gone.

/// Serves any job of a confined worker.
void serve_job(Channel& parent, Frame job, const compiler::PhaseListener& on_phase);
/// Serves the job of a runner, which passes the module to an external compiler without parsing it.
void serve_external_job(Channel& parent, Frame job);

}  // namespace hlod::worker
