#include "daemon/jobs/waiters.h"

#include "support/text.h"

namespace hlod::daemon {
namespace {

constexpr size_t kLongestLabel = 256;

bool may_see(const Peer& viewer, const Peer& client) {
  return viewer.uid == client.uid || viewer.is_in_charge();
}

}  // namespace

WaitingRoom::Seat::Seat(WaitingRoom& room, std::shared_ptr<Job> job,
                        const v1::CompileRequest& request, const Peer& client)
    : room_(room), job_(std::move(job)), request_(request), client_(client) {
  const std::lock_guard lock(room_.mutex_);
  place_ = room_.seats_.insert(room_.seats_.end(), this);
}

WaitingRoom::Seat::~Seat() {
  const std::lock_guard lock(room_.mutex_);
  room_.seats_.erase(place_);
}

v1::Job WaitingRoom::Seat::report() const {
  v1::Job report = job_->report();
  report.set_label(as_utf8(std::string_view(request_.label()).substr(0, kLongestLabel)));
  report.set_client_pid(client_.pid);
  report.set_callers(1);
  return report;
}

v1::JobsResponse WaitingRoom::jobs(const Peer& viewer, const std::string& ticket) {
  std::map<uint64_t, v1::Job> reports;
  {
    const std::lock_guard lock(mutex_);
    for (const Seat* seat : seats_) {
      if (!may_see(viewer, seat->client_) || seat->cancelled_) continue;
      if (!ticket.empty() && ticket != seat->request_.ticket()) continue;
      v1::Job& report = reports[seat->job_->id()];
      if (report.callers() == 0) {
        report = seat->report();
      } else {
        report.set_callers(report.callers() + 1);
      }
    }
  }
  v1::JobsResponse response;
  for (auto& [id, report] : reports) *response.add_jobs() = std::move(report);
  return response;
}

bool WaitingRoom::cancel(const Peer& viewer, uint64_t id) {
  const std::lock_guard lock(mutex_);
  bool found = false;
  for (Seat* seat : seats_) {
    if (seat->job_->id() == id && may_see(viewer, seat->client_)) found = seat->cancelled_ = true;
  }
  return found;
}

}  // namespace hlod::daemon
