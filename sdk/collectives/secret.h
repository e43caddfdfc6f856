// The secret by which the ranks of a job recognise each other. Only proofs of it are ever sent.
#pragma once

#include <string>
#include <string_view>

namespace hlod::collectives {

/// The length of a nonce and of a proof.
inline constexpr size_t kTokenBytes = 32;

/// Random bytes that nobody can predict.
std::string make_nonce();

class Secret {
 public:
  /// The secret that a job on several hosts shares. It is the first of HLOD_JOB_SECRET, the key
  /// that Open MPI made for the job, and a file in the user's home, which is made if it is missing.
  /// torchrun, Slurm and Kubernetes hand out only public names, which cannot serve.
  static Secret of_job();

  /// `advice` tells the user what to do if two ranks turn out to have different secrets.
  Secret(std::string key, std::string advice) : key_(std::move(key)), advice_(std::move(advice)) {}

  /// The HMAC of `statement`, which must hold a nonce of the verifier's so that it is never reused.
  std::string prove(std::string_view statement) const;
  bool accepts(std::string_view statement, std::string_view proof) const;

  const std::string& advice() const { return advice_; }

 private:
  std::string key_;
  std::string advice_;
};

}  // namespace hlod::collectives
