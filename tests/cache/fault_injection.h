// A library that stands between a program and libc, and makes one folder misbehave. A test links
// it, or preloads it into a real program with INJECT_FAULT="kill 17 /folder".
#pragma once

#include <string>

namespace hlod::testing {

/// Each call that changes something in `folder`, or reads a page there, is a step. At `step`:
///
///   kill       the process is killed, halfway through the call if that is a write
///   io-error   the call fails
///   full-disk  the call fails if it needs room, and so do all later ones that do
///
/// With `nfs` or `fuse`, the folder only seems to lie on such a file system.
/// As the fault strikes, it makes the file `folder` + ".struck".
void inject_fault(const std::string& kind, int step, const std::string& folder);

}  // namespace hlod::testing
