#include "cache/remote/backends/aws/credentials.h"

#include "cache/remote/backends/aws/issuers.h"
#include "cache/remote/text.h"
#include "support/environment.h"

namespace hlod::cache::remote {
namespace {

using std::chrono::system_clock;

/// An instance has its next keys ready at least this long before the last ones expire.
constexpr std::chrono::minutes kRenewalMargin{5};
/// The least time between renewals, so that a source which fails is not asked for each request.
constexpr std::chrono::seconds kShortestUse{1};
/// A machine may get a role later, and a command that names no expiry may still rotate its keys.
constexpr std::chrono::minutes kLongestUse{15};
constexpr std::chrono::seconds kIssueTimeout{60};
/// A silent source must leave the request enough time to go on with the old keys.
constexpr std::chrono::seconds kRenewalTimeout{2};

}  // namespace

AwsCredentials AwsCredentials::checked() const {
  AwsCredentials fit{fit_for_header("the AWS access key id", key_id), std::string(trimmed(secret)),
                     fit_for_header("the AWS session token", session_token), expiry};
  if (fit.key_id.empty() || fit.secret.empty()) {
    throw RemoteError(RemoteError::permanent, "the AWS credentials lack their {}",
                      fit.secret.empty() ? "secret access key" : "access key id");
  }
  return fit;
}

std::optional<AwsCredentials> written_credentials(const AwsProfile& profile) {
  AwsCredentials found{environment_variable("AWS_ACCESS_KEY_ID"),
                       environment_variable("AWS_SECRET_ACCESS_KEY"),
                       environment_variable("AWS_SESSION_TOKEN")};
  const auto is_empty = [&] { return found.key_id.empty() && found.secret.empty(); };
  if (profile.is_named() || is_empty()) {
    found = {profile.get("aws_access_key_id"), profile.get("aws_secret_access_key"),
             profile.get("aws_session_token")};
    // These keys are then only the means to take on the role.
    if (!profile.get("role_arn").empty()) return std::nullopt;
  }
  return is_empty() ? std::nullopt : std::optional(found.checked());
}

AwsCredentials AwsCredentialCache::get(const AwsProfile& profile, HttpClient& http,
                                       Progress& progress) {
  if (auto written = written_credentials(profile)) return *written;
  const auto good_until = [&](const Time* limit) {
    const std::lock_guard lock(mutex_);
    const bool is_good = issued_ && system_clock::now() < (limit ? *limit : issued_->expiry);
    return is_good ? issued_ : std::nullopt;
  };
  if (auto fresh = good_until(&renewal_)) return *fresh;

  // One caller renews them. The others go on with the old ones, if those are still valid.
  std::unique_lock renewing(renewing_, std::try_to_lock);
  if (!renewing) {
    if (auto valid = good_until(nullptr)) return *valid;
    renewing.lock();
  }
  if (auto fresh = good_until(&renewal_)) return *fresh;

  AwsCredentials issued;
  try {
    issued = issue_credentials(profile, good_until(nullptr) ? kRenewalTimeout : kIssueTimeout, http,
                               progress);
  } catch (const RemoteError&) {
    if (!good_until(nullptr)) throw;
  }
  // A metadata service that is briefly silent looks like a machine that has none.
  if (issued.key_id.empty()) issued = good_until(nullptr).value_or(issued);

  const Time now = system_clock::now();
  const auto left = issued.expiry - now;
  const std::lock_guard lock(mutex_);
  renewal_ = now + std::clamp<system_clock::duration>(
                       std::max<system_clock::duration>(left - kRenewalMargin, left / 2),
                       kShortestUse, kLongestUse);
  issued_ = issued;
  return issued;
}

void AwsCredentialCache::expire() {
  const std::lock_guard lock(mutex_);
  issued_.reset();
}

}  // namespace hlod::cache::remote
