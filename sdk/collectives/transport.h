// The interface to Gloo, which carries a job's data. Gloo is linked into a shared module of its
// own, libhlod_gloo.so, so that only jobs load it and it cannot clash with the copy in libtorch.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace hlod::collectives {

/// One rank's connections to the others. Failures are thrown as std::exception.
class Transport {
 public:
  /// A send or a receive that is under way.
  class Transfer {
   public:
    virtual ~Transfer() = default;
    virtual void wait() = 0;
  };

  struct Options {
    int rank, ranks;
    std::string host, interface;  ///< Where to listen. One of them is given.
    std::chrono::milliseconds timeout;
  };

  virtual ~Transport() = default;

  /// Returns the address that `peer` must pass to connect() to reach this rank.
  virtual std::string address_for(int peer) = 0;
  virtual void connect(int peer, const std::string& address) = 0;

  /// The addresses, with ports, at the two ends of the connection to `peer`.
  struct Ends {
    std::string here;
    /// The kernel lists these as connected to `here`, which several connections may share.
    std::vector<std::string> there;
  };
  virtual Ends ends_of(int peer) = 0;

  /// Sends and receives with the same tag are matched in their order.
  virtual std::unique_ptr<Transfer> send(int peer, uint64_t tag, const void* data,
                                         size_t bytes) = 0;
  virtual std::unique_ptr<Transfer> receive(int peer, uint64_t tag, void* data, size_t bytes) = 0;

  /// Ends every connection at once.
  virtual void close() = 0;
};

/// This is the only symbol that the module exports. The caller owns the result.
extern "C" [[gnu::visibility("default")]] Transport* hlod_open_transport(
    const Transport::Options& options);

}  // namespace hlod::collectives
