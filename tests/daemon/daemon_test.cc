

#include "daemon/workers/worker_pool.h"
#include "tests/catch.h"

namespace hlod::daemon {
namespace {

TEST_CASE("a released worker is reused, and an abandoned one replaced") {
  WorkerPool pool(HLOD_WORKER, 1);
  const Caller patient(60);
  CHECK_FALSE(pool.compiler().identity.empty());

  WorkerPool::Lease first = pool.acquire(patient);
  const pid_t pid = first->pid();
  CHECK(pool.workers().at(0).busy);
  CHECK(pool.acquire(patient)->pid() != pid);  // A spare.
  first.release();
  CHECK(pool.acquire(patient)->pid() == pid);
  CHECK(pool.acquire(patient)->pid() != pid);
}

TEST_CASE("a worker that cannot start is an error and no hang") {
  CHECK_THROWS_WITH(WorkerPool("/bin/false", 3), ContainsSubstring("exited with status 1"));
  CHECK_THROWS_WITH(WorkerPool("/no/such/worker", 1), ContainsSubstring("No such file"));
}

}  // namespace
}  // namespace hlod::daemon
