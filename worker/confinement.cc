#include "worker/confinement.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <array>
#include <memory>
#include <optional>

#include "support/descriptor.h"
#include "support/error.h"

namespace hlod::worker {
namespace {

struct Rule {
  int call;
  std::optional<scmp_arg_cmp> condition;
};

scmp_arg_cmp argument_is(unsigned position, scmp_datum_t value) {
  return {position, SCMP_CMP_EQ, value};
}

scmp_arg_cmp argument_has(unsigned position, scmp_datum_t flags, scmp_datum_t but_not = 0) {
  return {position, SCMP_CMP_MASKED_EQ, flags | but_not, flags};
}

auto allowed_calls(int parent) {
  constexpr scmp_datum_t kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                       CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  return std::to_array<Rule>({
      {SCMP_SYS(recvmsg), argument_is(0, parent)},
      {SCMP_SYS(poll)},
      {SCMP_SYS(sendmsg), argument_is(0, parent)},
      {SCMP_SYS(write), argument_is(0, STDERR_FILENO)},
      {SCMP_SYS(writev), argument_is(0, STDERR_FILENO)},
      {SCMP_SYS(close)},

      // Memory may become executable, since level 3 times the code that it writes.
      {SCMP_SYS(mmap), argument_has(3, MAP_ANONYMOUS)},
      {SCMP_SYS(mprotect)},
      {SCMP_SYS(mremap)},
      {SCMP_SYS(munmap)},
      {SCMP_SYS(brk)},
      // Advice from this value up would let root take pages away from the whole machine.
      {SCMP_SYS(madvise), scmp_arg_cmp{2, SCMP_CMP_LT, MADV_HWPOISON}},

      // It may start threads, but not processes.
      {SCMP_SYS(clone), argument_has(0, CLONE_THREAD, kNamespaces)},
      {SCMP_SYS(set_robust_list)},
      {SCMP_SYS(rseq)},
      {SCMP_SYS(futex)},
      {SCMP_SYS(sched_yield)},
      {SCMP_SYS(sched_getaffinity)},
      {SCMP_SYS(sched_setaffinity), argument_is(0, 0)},
      {SCMP_SYS(getcpu)},
      {SCMP_SYS(prctl), argument_is(0, PR_SET_NAME)},
      {SCMP_SYS(exit)},
      {SCMP_SYS(exit_group)},

      // A process aborts by signalling itself.
      {SCMP_SYS(tgkill), argument_is(0, ::getpid())},
      {SCMP_SYS(getpid)},
      {SCMP_SYS(gettid)},
      {SCMP_SYS(rt_sigaction)},
      {SCMP_SYS(rt_sigprocmask)},
      {SCMP_SYS(rt_sigreturn)},
      {SCMP_SYS(restart_syscall)},

      {SCMP_SYS(clock_gettime)},
      {SCMP_SYS(clock_nanosleep)},
      {SCMP_SYS(getrandom)},
      {SCMP_SYS(sysinfo)},
      // It may read a limit, and set none.
      {SCMP_SYS(prlimit64), argument_is(2, 0)},
  });
}

void require_success(int result) {
  if (result == 0) return;
  fail(Fault::environment,
       "a worker reads no module unless it is confined, and this one cannot install its seccomp "
       "filter: {}. Allow the system call seccomp in the service's unit or the container's profile",
       describe_errno(-result));
}

}  // namespace

void confine(int parent) {
  if (!kCanConfine) return;
  // A forbidden call fails instead of killing the process, because the C library and the allocator
  // sometimes read /proc and /sys, and cope if they cannot.
  const std::unique_ptr<void, void (*)(void*)> filter(::seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      ::seccomp_release);
  if (!filter) require_success(-ENOMEM);
  const auto set = [&](scmp_filter_attr attribute, uint32_t value) {
    require_success(::seccomp_attr_set(filter.get(), attribute, value));
  };
  set(SCMP_FLTATR_API_SYSRAWRC, 1);
  set(SCMP_FLTATR_CTL_TSYNC, 1);
  // The 32-bit interfaces number their calls in another way, so all of theirs are refused.
  set(SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(EPERM));
  // Kernels before 5.16 would turn speculation off for a filtered process, which slows it. Only
  // speed depends on this, so it may fail, as it does under gVisor.
  ::seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_SSB, 1);

  for (const auto& [call, condition] : allowed_calls(parent)) {
    require_success(::seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, condition ? 1 : 0,
                                             condition ? &*condition : nullptr));
  }
  // A filter cannot inspect the flags of clone3. If that fails with ENOSYS, libc falls back to
  // clone.
  require_success(::seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0));
  require_success(::seccomp_load(filter.get()));
}

}  // namespace hlod::worker
