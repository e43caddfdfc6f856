// Loads the daemon's answers into the runtime. These functions are inline, so that the client
// library itself does not link the runtime.
#pragma once

#include <string>
#include <utility>

#include "client/client.h"
#include "proto/hlox.h"
#include "runtime/exec/devices.h"
#include "runtime/exec/executable.h"
#include "runtime/ffi/failure.h"

// Where the client meets the runtime. It is all inline so that the client itself links no runtime.
namespace hlod::client {

/// Makes the targets "cpu" and "cuda" mean what this process can run.
inline CompileOptions for_this_process(CompileOptions options) {
  options.target = hlod::for_this_process(std::move(options.target));
  return options;
}

/// Loads an executable that a daemon has just returned. `earlier` is the module's first tier, if
/// this is its second.
inline Executable load_compiled(const Compiled& compiled, const Executable* earlier = nullptr) {
  if (!looks_like_hlox(compiled.executable)) {
    fail(Fault::usage, "what is compiled for {} cannot run here: save it with `hloc compile -o`",
         compiled.details.target());
  }
  try {
    return Executable(compiled.executable, earlier);
  } catch (const StaleExecutable&) {
    raise_mismatch(compiled.details.daemon_version(), "compiles for another kernel interface");
  }
}

/// Compiles the module that a stale executable carries. The user asked only to load a file, so a
/// failure says why anything was being compiled.
inline Executable compile_again(const StaleExecutable& stale, const Settings& settings) try {
  const CompileOptions options{.level = stale.level,
                               .target = stale.target,
                               .replicas = stale.replicas,
                               .fixed = stale.fixed};
  Executable executable = load_compiled(Client(settings).compile(stale.module, options));
  if (stale.manifest.empty()) return executable;
  HloxSections sections = executable.sections();
  sections.manifest = stale.manifest;
  sections.tensors = stale.tensors;
  return Executable(write_hlox(sections));
} catch (const ffi::Failure&) {
  throw;
} catch (const Error& error) {
  fail(error.fault(),
       "the executable is from another release of hlod, and compiling its module again failed: {}",
       error.what());
}

/// Loads a .hlox file. That needs no daemon, unless the file was compiled for another kernel
/// interface. Then the module that it carries is compiled again, with its original options.
inline Executable load(std::string hlox, const Settings& settings) {
  try {
    return Executable(std::move(hlox));
  } catch (const StaleExecutable& stale) {
    return compile_again(stale, settings);
  }
}

}  // namespace hlod::client
