#include "daemon/jobs/scheduler.h"

#include <optional>
#include <thread>

#include "proto/protocol.h"
#include "tests/catch.h"

namespace hlod::daemon {
namespace {

using Size = Scheduler::Size;
using Slot = Scheduler::Slot;

const Caller kPatient(60);
const Caller kImpatient(0, [] { throw CallerGaveUp("enough"); });

/// Jobs that queue up behind one that is running, and write their names as their slots come.
class Line {
 public:
  explicit Line(int queue_limit) : scheduler_(1, queue_limit) {}

  void join(char name, Peer client) {
    const auto decided = [&] { return scheduler_.queued() + refused_; };
    const int before = decided();
    threads_.emplace_back([=, this] {
      try {
        const Slot slot(scheduler_, client, Size::large, kPatient);
        served_ += name;
      } catch (const protocol::Busy&) {
        ++refused_;
      }
    });
    while (decided() == before) std::this_thread::yield();
  }

  std::string serve() {
    first_.reset();
    threads_.clear();
    return served_;
  }

 private:
  Scheduler scheduler_;
  std::optional<Slot> first_{std::in_place, scheduler_, Peer{9, 9}, Size::large, kPatient};
  std::string served_;
  std::atomic<int> refused_ = 0;
  std::vector<std::jthread> threads_;
};

TEST_CASE("slots go round users, and within a user round its processes") {
  Line line(100);
  for (const char name : {'a', 'b', 'c'}) line.join(name, {1, 10});
  line.join('p', {1, 11});
  for (const char name : {'X', 'Y'}) line.join(name, {2, 20});
  CHECK(line.serve() == "aXpYbc");
}

TEST_CASE("a full queue refuses the client that has most of it") {
  Line line(3);
  for (const char name : {'a', 'b', 'c', 'd'}) line.join(name, {1, 10});
  line.join('p', {1, 11});
  CHECK(line.serve() == "apb");
}

TEST_CASE("quick jobs get a bounded number of extra slots") {
  Scheduler scheduler(1, 100, {});
  std::list<Slot> slots;
  const auto take_all = [&](Size size) {
    try {
      for (;;) slots.emplace_back(scheduler, Peer{}, size, kImpatient);
    } catch (const CallerGaveUp&) {
      return slots.size();
    }
  };
  CHECK(take_all(Size::large) == 1);
  CHECK(take_all(Size::large_but_eager) == 3);
  CHECK(take_all(Size::small) == 5);
  slots.pop_front();
  CHECK(take_all(Size::large) == 5);
  CHECK(scheduler.queued() == 0);
}

TEST_CASE("there is no extra slot while a job is young") {
  Scheduler scheduler(1, 100, std::chrono::hours(1));
  const Slot young(scheduler, {}, Size::small, kPatient);
  CHECK_THROWS_AS(Slot(scheduler, {}, Size::small, kImpatient), CallerGaveUp);
}

}  // namespace
}  // namespace hlod::daemon
