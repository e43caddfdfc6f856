#include "sdk/collectives/secret.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <sys/stat.h>

#include <filesystem>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/sha256.h"

namespace hlod::collectives {
namespace {

namespace fs = std::filesystem;

/// Whoever sees a proof can test guesses offline, so a short secret is refused.
constexpr size_t kShortestSecret = 16;

fs::path secret_file() {
  fs::path base = environment_variable("XDG_CONFIG_HOME");
  if (!base.is_absolute()) base = fs::path(environment_variable("HOME")) / ".config";
  if (!base.is_absolute()) {
    fail(Fault::usage, "ranks on several hosts need a secret: set HLOD_JOB_SECRET, or HOME");
  }
  return base / "hlod" / "job-secret";
}

/// Ranks on many hosts may try this at once. A link is atomic even on NFS, so all of them
/// read the file of whichever came first.
void create_secret_file(const fs::path& file) {
  std::error_code reported_below;
  fs::create_directories(file.parent_path(), reported_below);
  const std::string text = sha256_hex(make_nonce()) + "\n";
  std::string temporary = file.string() + ".XXXXXX";
  Descriptor output(::mkostemp(temporary.data(), O_CLOEXEC));
  const bool exists = output &&
                      ::write(output.get(), text.data(), text.size()) == std::ssize(text) &&
                      ::fsync(output.get()) == 0 &&
                      (::link(temporary.c_str(), file.c_str()) == 0 || errno == EEXIST);
  const std::string reason = describe_errno();
  if (output) ::unlink(temporary.c_str());
  if (!exists) {
    fail(Fault::environment,
         "ranks on several hosts need a secret, and {} cannot be made ({}): set HLOD_JOB_SECRET",
         file.string(), reason);
  }
}

std::string read_secret_file(const fs::path& file) {
  if (::access(file.c_str(), F_OK) != 0) create_secret_file(file);
  struct stat status{};
  if (::stat(file.c_str(), &status) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fail(Fault::environment, "other users have access to the secret in {}: remove it, or chmod 600",
         file.string());
  }
  return read_file(file);
}

/// `source` names where `text` came from.
Secret checked_secret(std::string text, const std::string& source) {
  text.erase(text.find_last_not_of(" \r\n") + 1);
  if (text.size() < kShortestSecret) {
    fail(Fault::usage,
         "the secret in {} must have at least {} characters: try `openssl rand -hex 32`", source,
         kShortestSecret);
  }
  // torchrun's name for the job is no secret, but it keeps one user's jobs from joining each other.
  return {
      Sha256()
          .field("secret", text)
          .field("job", environment_variable("TORCHELASTIC_RUN_ID"))
          .hex(),
      fmt::format("this rank takes it from {}; give every rank the same HLOD_JOB_SECRET", source)};
}

}  // namespace

std::string make_nonce() {
  std::string nonce(kTokenBytes, '\0');
  if (::getentropy(nonce.data(), nonce.size()) != 0) {
    fail(Fault::environment, "cannot get random bytes: {}", describe_errno());
  }
  return nonce;
}

Secret Secret::of_job() {
  if (std::string given = environment_variable("HLOD_JOB_SECRET"); !given.empty()) {
    return checked_secret(std::move(given), "HLOD_JOB_SECRET");
  }
  // Open MPI's mpirun draws this key at random. Other launchers derive it from the job's public id.
  constexpr const char* kOpenMpiKey = "OMPI_MCA_orte_precondition_transports";
  if (std::string key = environment_variable(kOpenMpiKey);
      !key.empty() && !environment_variable("OMPI_COMM_WORLD_SIZE").empty()) {
    return checked_secret(std::move(key), kOpenMpiKey);
  }
  const fs::path file = secret_file();
  return checked_secret(read_secret_file(file), file.string());
}

std::string Secret::prove(std::string_view statement) const {
  std::string proof(kTokenBytes, '\0');
  if (!HMAC(EVP_sha256(), key_.data(), static_cast<int>(key_.size()),
            reinterpret_cast<const uint8_t*>(statement.data()), statement.size(),
            reinterpret_cast<uint8_t*>(proof.data()), nullptr)) {
    fail(Fault::environment, "OpenSSL cannot compute an HMAC");
  }
  return proof;
}

bool Secret::accepts(std::string_view statement, std::string_view proof) const {
  return proof.size() == kTokenBytes &&
         CRYPTO_memcmp(prove(statement).data(), proof.data(), kTokenBytes) == 0;
}

}  // namespace hlod::collectives
