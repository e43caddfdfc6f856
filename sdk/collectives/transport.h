#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace hlod::collectives {

/// A rank's connections to the others. This is all that hlod asks of Gloo, which is kept in a
/// module of its own. Failures are thrown as std::exception.
class Wires {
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

  virtual ~Wires() = default;

  /// What `peer` passes to connect(), to reach this rank.
  virtual std::string address_for(int peer) = 0;
  virtual void connect(int peer, const std::string& address) = 0;

  /// The addresses, with ports, at the two ends of the connection to `peer`.
  struct Ends {
    std::string here;
    /// The kernel's word on who is connected to `here`. Connections may share a local address.
    std::vector<std::string> there;
  };
  virtual Ends ends_of(int peer) = 0;

  /// Sends and receives with the same tag are matched in their order.
  virtual std::unique_ptr<Transfer> send(int peer, uint64_t tag, const void* data,
                                         size_t bytes) = 0;
  virtual std::unique_ptr<Transfer> receive(int peer, uint64_t tag, void* data, size_t bytes) = 0;

  /// Ends every connection at once.
  virtual void cut() = 0;
};

/// The module's one symbol. The caller owns the result.
extern "C" [[gnu::visibility("default")]] Wires* hlod_open_wires(const Wires::Options& options);

}  // namespace hlod::collectives
