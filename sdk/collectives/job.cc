#include "sdk/collectives/job.h"

#include <unistd.h>

#include <cmath>
#include <mutex>
#include <set>

#include "sdk/collectives/neighbourhood.h"
#include "sdk/collectives/network.h"
#include "support/cpu_quota.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod::collectives {
namespace {

class Job final : public Peers {
 public:
  Job(const Roster& roster, const AllGather& all_gather)
      : rank_(roster.rank), neighbourhood_(roster) {
    share_processors(roster.on_this_host);
    if (std::ssize(roster.neighbours) + 1 < roster.ranks)
      network_ = std::make_unique<Network>(roster, all_gather);
  }

  ~Job() override {
    // Gloo would wait for its thread, which a forked child does not have.
    if (is_forked()) std::ignore = network_.release();
  }

  bool are_remote() const override { return network_ != nullptr; }

  void exchange(int, const Handover& handover, const std::byte* operand,
                std::byte* result) override {
    if (is_forked()) refuse("a process forked from rank {} cannot join its collectives", rank_);
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    std::set<int> peers;
    for (const Handover::Moves* routes : {&handover.receives, &handover.sends}) {
      for (const auto& route : *routes) peers.insert(route.first);
    }
    Network::Round round;
    std::vector<int> neighbours;
    try {
      for (const int peer : peers) {
        if (peer == rank_) continue;
        neighbourhood_.has(peer) ? neighbours.push_back(peer)
                                 : network_->start(round, peer, handover, operand, result);
      }
      if (const auto own = handover.receives.find(rank_); own != handover.receives.end()) {
        handover.copy(own->second, operand, result);
      }
      neighbourhood_.exchange(neighbours, handover, operand, result);
      if (network_) network_->finish(round, handover);
    } catch (...) {
      // The ranks can never be in step again. Closing tells the others before they time out.
      failure_ = std::current_exception();
      neighbourhood_.close();
      if (network_) network_->close();
      throw;
    }
  }

 private:
  bool is_forked() const { return ::getpid() != process_; }

  const int rank_;
  const pid_t process_ = ::getpid();
  Neighbourhood neighbourhood_;
  std::unique_ptr<Network> network_;  ///< Null if all the ranks are neighbours.
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<Peers> join_job(int rank, int ranks, const AllGather& all_gather) {
  return std::make_unique<Job>(Roster(rank, ranks, all_gather), all_gather);
}

std::chrono::milliseconds timeout() {
  const std::string text = environment_variable("HLOD_COLLECTIVE_TIMEOUT");
  if (text.empty()) return std::chrono::minutes(5);
  const double seconds = parse_number<double>(text).value_or(0);
  if (!(seconds >= 0.001 && seconds <= 1e6)) {
    fail(Fault::usage, "HLOD_COLLECTIVE_TIMEOUT is '{}': give seconds, from 0.001 to 1000000",
         text);
  }
  return std::chrono::milliseconds(std::llround(seconds * 1000));
}

std::string within_timeout() {
  return fmt::format("within {:g} s (HLOD_COLLECTIVE_TIMEOUT)",
                     std::chrono::duration<double>(timeout()).count());
}

}  // namespace hlod::collectives
