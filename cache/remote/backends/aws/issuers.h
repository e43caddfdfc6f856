// The sources of temporary credentials that machines in a cloud have.
#pragma once

#include "cache/remote/backends/aws/credentials.h"

namespace hlod::cache::remote {

/// Asks the first source that is set up: a web identity, a credential_process, a container's agent,
/// or else the instance's metadata service. Without any, the result is anonymous. Throws
/// RemoteError, also if the source has not answered within `timeout`.
AwsCredentials issue_credentials(const AwsProfile& profile, std::chrono::seconds timeout,
                                 HttpClient& http, Progress& progress);

}  // namespace hlod::cache::remote
