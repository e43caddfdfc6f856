#include "sdk/collectives/roster.h"

#include <sys/stat.h>
#include <unistd.h>

#include "sdk/collectives/secret.h"
#include "support/error.h"
#include "support/files.h"
#include "support/sha256.h"

namespace hlod::collectives {
namespace {

/// Returns a text that is equal in processes that share a loopback interface and abstract sockets.
std::string network_identity() {
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  return fmt::format("{} {}", read_file("/proc/sys/kernel/random/boot_id"), network.st_ino);
}

}  // namespace

Roster::Roster(int rank, int ranks, const AllGather& all_gather) : rank(rank), ranks(ranks) {
  const std::string host = sha256_hex(network_identity());
  const std::string user = fmt::format("{} {} ", host, ::geteuid());
  const std::vector<std::string> all = gather_checked(all_gather, rank, user + make_nonce());
  for (int other = 0; other < ranks; ++other) {
    on_this_host += all.at(other).starts_with(host);
    if (other != rank && all[other].starts_with(user)) neighbours.push_back(other);
  }
  session = digest_of(all);
}

std::vector<std::string> gather_checked(const AllGather& all_gather, int rank,
                                        const std::string& own) {
  std::vector<std::string> all = all_gather(own);
  if (all.at(rank) != own) fail(Fault::environment, "another process claims to be rank {}", rank);
  return all;
}

std::string digest_of(const std::vector<std::string>& texts) {
  Sha256 digest;
  for (const std::string& text : texts) digest.field("rank", text);
  return digest.hex();
}

}  // namespace hlod::collectives
