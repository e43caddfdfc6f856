#include "daemon/jobs/waiters.h"

#include "support/text.h"

namespace hlod::daemon {
namespace {

constexpr size_t kLongestLabel = 256;

bool may_see(const Peer& viewer, const Peer& client) {
  return viewer.uid == client.uid || viewer.is_admin();
}

}  // namespace

WaiterList::Waiter::Waiter(WaiterList& list, std::shared_ptr<Job> job,
                           const v1::CompileRequest& request, const Peer& client)
    : list_(list), job_(std::move(job)), request_(request), client_(client) {
  const std::lock_guard lock(list_.mutex_);
  place_ = list_.waiters_.insert(list_.waiters_.end(), this);
}

WaiterList::Waiter::~Waiter() {
  const std::lock_guard lock(list_.mutex_);
  list_.waiters_.erase(place_);
}

v1::Job WaiterList::Waiter::report() const {
  v1::Job report = job_->report();
  if (!request_.label().empty()) {
    report.set_label(as_utf8(std::string_view(request_.label()).substr(0, kLongestLabel)));
  }
  report.set_client_pid(client_.pid);
  report.set_callers(1);
  return report;
}

v1::JobsResponse WaiterList::jobs(const Peer& viewer, const std::string& ticket) {
  std::map<uint64_t, v1::Job> reports;
  {
    const std::lock_guard lock(mutex_);
    for (const Waiter* waiter : waiters_) {
      if (!may_see(viewer, waiter->client_) || waiter->cancelled_) continue;
      if (!ticket.empty() && ticket != waiter->request_.ticket()) continue;
      v1::Job& report = reports[waiter->job_->id()];
      if (report.callers() == 0) {
        report = waiter->report();
      } else {
        report.set_callers(report.callers() + 1);
      }
    }
  }
  v1::JobsResponse response;
  for (auto& [id, report] : reports) *response.add_jobs() = std::move(report);
  return response;
}

bool WaiterList::cancel(const Peer& viewer, uint64_t id) {
  const std::lock_guard lock(mutex_);
  bool found = false;
  for (Waiter* waiter : waiters_) {
    if (waiter->job_->id() == id && may_see(viewer, waiter->client_))
      found = waiter->cancelled_ = true;
  }
  return found;
}

}  // namespace hlod::daemon
