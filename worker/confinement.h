#pragma once

namespace hlod::worker {

/// Leaves all threads of this process, for good, only the system calls that a compile needs:
/// memory, threads, clocks, messages on the socket `parent`, and writes to standard error. Any
/// other call fails with EPERM, so that a module which subverts the compiler cannot open a file,
/// reach the network, start a program, or trace or signal another process.
///
/// Throws if the kernel refuses. In a build with a sanitizer it does nothing, since those read
/// /proc, open pipes and trace the process that they watch.
void confine(int parent);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kCanConfine = false;
#else
inline constexpr bool kCanConfine = true;
#endif

}  // namespace hlod::worker
