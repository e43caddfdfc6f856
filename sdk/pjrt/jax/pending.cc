// Lets Python wait for queued runs before it forks or exits, at a moment when it can give up the
// GIL. sdk/python/hlod_jax/_pending.py is the other side.
#include "sdk/pjrt/dispatch/queue.h"

namespace hlod::pjrt {

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_await_own_runs() { await_own_runs(); }

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_await_all_runs() { await_tasks(); }

}  // namespace hlod::pjrt
