// The seccomp filter that sandboxes a worker. See docs/security.md.
#pragma once

namespace hlod::worker {

/// Permanently limits every thread of this process to the system calls that a compile needs:
/// memory, threads, clocks, messages on the socket `parent`, and writes to standard error. Any
/// other call fails with EPERM. So a module that exploits a bug in the compiler cannot open a file,
/// reach the network, start a program, or trace or signal another process.
///
/// Throws if the kernel refuses the filter. In a build with a sanitizer it does nothing, since
/// sanitizers read /proc, open pipes and trace the process.
void confine(int parent);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kCanConfine = false;
#else
inline constexpr bool kCanConfine = true;
#endif

}  // namespace hlod::worker
