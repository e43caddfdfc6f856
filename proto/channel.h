// Length-prefixed messages, called frames, on a stream socket. Two conversations use them.
//
// A client talks to the daemon. The two may be of different releases, so this part is fixed:
//
//   client: kFramesPreface
//   daemon: hello
//   then any number of times:
//     client: compile
//     daemon: send_module, if the request has only a module_digest and that is not enough
//     client: module, only in answer to that
//     daemon: any number of progress, and then done or failed
//
// A worker talks to its parent, which is the daemon or a tool. The two are of one release:
//
//   worker: hello
//   then, for each job, one of:
//     parent: identify                   parent: compile, check_nan   parent: inspect or why
//     worker: key                           or external               worker: inspected
//     parent: proceed, explain or drop   worker: done
//     worker: done (unless dropped)                                   parent: dump
//                                                                     worker: dumped..., done
//
// The worker may send `failed` in place of any answer, which ends the job.
//
// A worker can open no file and start no program, so its parent does that for it. After `proceed`,
// the worker may send `find_kernels`, which the parent answers with `found_kernels`, and
// `keep_kernels`, which has no answer. In any job it may send `find_assembler`, which is answered
// with `found_assembler`, and `assemble`, which is answered with one `assembled` for each kernel.
// If ptxas fails, the parent kills the worker.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "support/descriptor.h"

namespace hlod {

/// On the socket, a frame is its kind and the sizes of its head and body, as three little-endian
/// numbers of 64 bits, followed by the head and the body. The head is most often a small protobuf
/// message. The body holds what may be large, so that it is never copied into a message.
struct Frame {
  enum Kind : uint64_t {
    // Clients use these seven, so their numbers must not change.

    /// From a worker, head: the compiler's identity. body: what "cpu" resolves to.
    /// From the daemon, head: a seed for this user's module digests, in 8 bytes.
    hello = 0,
    compile = 1,  ///< head: a CompileRequest without its module. body: the module.
    /// head: a CompileResponse without its executable. body: the executable, unless a sealed file
    /// with it comes along.
    done = 2,
    failed = 3,  ///< head: a Failure.
    send_module = 4,
    module = 5,    ///< body: the module.
    progress = 6,  ///< head: a Job.

    // These jobs have the same head and body as `compile`.
    identify,  ///< Asks for the module's key first, so that the parent can look in the cache.
    check_nan,
    dump,
    inspect,

    why,       ///< head: a why::Question. body: a module, or why::Candidates.
    external,  ///< head: an ExternalJob. body: the module. Only a runner takes this job.

    key,      ///< head: an Identity.
    proceed,  ///< body: the nearest earlier entry, as a why::Subject, or nothing.
    explain,  ///< Like `proceed`, but the worker only explains the miss, and compiles nothing.
    drop,     ///< Ends the job, because the key was found.

    // The head of these three is a Kernels message.
    find_kernels,
    found_kernels,
    keep_kernels,

    find_assembler,
    found_assembler,  ///< head: the version of ptxas, which is empty if there is none.
    assemble,         ///< head: an Assembly.
    assembled,        ///< head: a Cubin.

    dumped,     ///< head: a file's name. body: its text.
    inspected,  ///< body: the report of `hloc inspect --json`, or the answer to `why`.

    kind_count,
  };

  Kind kind = hello;
  std::string head;
  std::string body;
  Descriptor file;  ///< What was passed with it, if the channel takes files.
};

/// What a client sends first. It has the form of an HTTP request, so a daemon that does not know
/// frames rejects it at once, and the client can use HTTP instead.
inline constexpr std::string_view kFramesPreface = "HLOD * FRAMES/2\r\n\r\n";
/// The head of the daemon's hello has this size, and is the secret that keys module digests.
inline constexpr size_t kDigestSecretBytes = 192;

/// Sends and receives frames on one socket. It calls about_to_block before it waits.
class Channel {
 public:
  /// Thrown if the other end has hung up, or has sent something that is not a frame.
  struct Closed : std::exception {};

  /// Called about once per tick interval while a transfer lasts. It may throw to end the wait.
  using Tick = std::function<void()>;

  struct Header {
    Frame::Kind kind;
    uint64_t head_size;
    uint64_t body_size;
  };

  /// With an interval of zero, a wait blocks until the other end acts.
  explicit Channel(Descriptor socket, std::chrono::microseconds tick_interval = {});

  /// Without this, the kernel closes any descriptor that the other end passes.
  void take_files() { takes_files_ = true; }

  Descriptor& socket() { return socket_; }

  /// If `tick` throws, the frame may be half sent, so the channel must not be used again.
  void send(Frame::Kind kind, std::string_view head = {}, std::string_view body = {},
            const Tick& tick = {});

  /// Passes `file` in place of a body. Returns false, having sent nothing, if the kernel holds too
  /// many descriptors that have yet to be received.
  bool send_file(Frame::Kind kind, std::string_view head, const Descriptor& file, const Tick& tick);

  /// If `tick` throws, a later call carries on where this one stopped.
  Frame receive(const Tick& tick = {});

  /// Waits only for the header of the next frame. `receive` still returns the whole frame.
  Header peek(const Tick& tick = {});

  /// Allocates room for the next frame's body before it arrives.
  void reserve(size_t bytes) { incoming_.body.reserve(bytes); }

 private:
  Descriptor socket_;
  std::chrono::microseconds tick_interval_;
  bool takes_files_ = false;
  Header header_{};
  Frame incoming_;
  size_t received_ = 0;  // Of the incoming frame, with its header.
};

/// This flag, followed by a version, makes a worker serve one job and skip its warm-up.
inline constexpr std::string_view kOneShotFlag = "--one-shot=";

/// This flag makes a worker a runner, which starts external compilers. A runner parses no module,
/// and so is not confined.
inline constexpr std::string_view kRunnerFlag = "--runner";

/// A connected pair of sockets. One becomes a worker's standard input.
std::array<Descriptor, 2> worker_sockets();

}  // namespace hlod
