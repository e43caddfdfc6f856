// The secret by which the ranks of a job recognise each other. Only proofs of it are ever sent.
#pragma once

#include <string>
#include <string_view>

namespace hlod::collectives {

/// The length of a nonce and of a proof.
inline constexpr size_t kTokenBytes = 32;

/// Returns random bytes that nobody can predict.
std::string make_nonce();

class Secret {
 public:
  /// Finds the secret of a job on several hosts. It is HLOD_JOB_SECRET, or else the key that Open
  /// MPI made for the job, or else a file in the user's home, which is created if it is missing.
  /// torchrun, Slurm and Kubernetes hand out only public names, which cannot serve.
  static Secret of_job();

  /// `advice` tells the user what to do if two ranks turn out to have different secrets.
  Secret(std::string key, std::string advice) : key_(std::move(key)), advice_(std::move(advice)) {}

  /// Returns the HMAC of `statement`. The statement must hold a nonce that the verifier chose, so
  /// that nobody can replay the proof.
  std::string prove(std::string_view statement) const;
  bool accepts(std::string_view statement, std::string_view proof) const;

  const std::string& advice() const { return advice_; }

 private:
  std::string key_;
  std::string advice_;
};

}  // namespace hlod::collectives
