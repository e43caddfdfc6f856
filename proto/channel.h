// How hlod-worker talks to the daemon or tool that started it. They come from one release, so
// nothing here is a stored format.
//
//   worker: hello
//   then, for each job, one of:
//     parent: identify                   parent: compile, check_nan   parent: inspect or why
//     worker: key                           or external               worker: inspected
//     parent: proceed, explain or drop   worker: done
//     worker: done (unless dropped)                                   parent: dump
//                                                                     worker: dumped..., done
//
// Between `proceed` and `done`, the worker may say `find_kernels`, which the parent answers with
// `found_kernels`, and `keep_kernels`, which has no answer.
//
// A worker is confined, so its parent runs ptxas for it. In any job, the worker may say
// `find_assembler`, which is answered with `found_assembler`, and `assemble`, which is answered
// with one `assembled` for each kernel. A failure of ptxas ends the worker.
//
// Only a runner takes the job `external`, and it takes no other.
//
// The worker may say `failed` in place of any answer, which ends the job.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "support/descriptor.h"

namespace hlod {

struct Frame {
  enum Kind : uint64_t {
    hello,  ///< head: the compiler's identity. body: what the target "cpu" resolves to.

    // Jobs. head: a CompileRequest without its module. body: the module.
    identify,
    compile,
    check_nan,
    dump,
    inspect,
    why,       ///< head and body: see compiler/explain/miss.h.
    external,  ///< head: an ExternalJob. body: the module.

    key,      ///< head: an Identity.
    proceed,  ///< body: the precedent, which is what the cache holds of similar modules.
    explain,  ///< Likewise, but nothing is compiled.
    drop,

    // head: Kernels.
    find_kernels,
    found_kernels,
    keep_kernels,

    find_assembler,
    found_assembler,  ///< head: the version of ptxas, which is empty if there is none.
    assemble,         ///< head: an Assembly.
    assembled,        ///< head: a Cubin.

    dumped,     ///< head: a file's name. body: its text.
    inspected,  ///< body: the report of `hloc inspect --json`.
    done,       ///< head: a CompileResponse without its executable. body: the executable.
    failed,     ///< head: a Failure.
  };

  Kind kind = hello;
  std::string head;
  std::string body;
};

/// Frames over a stream socket.
class Channel {
 public:
  /// The other end is gone.
  struct Closed : std::exception {};

  /// Called at each tick of a wait, and may throw to end it.
  using Tick = std::function<void()>;

  /// With an interval of zero, waits never tick.
  explicit Channel(Descriptor socket, std::chrono::microseconds tick_interval = {});

  /// If `tick` throws, the channel is of no more use.
  void send(Frame::Kind kind, std::string_view head = {}, std::string_view body = {},
            const Tick& tick = {});

  /// If `tick` throws, a later call carries on where this one stopped.
  Frame receive(const Tick& tick = {});

 private:
  using Header = std::array<uint64_t, 3>;  // Kind, size of head, size of body.

  Descriptor socket_;
  Header header_{};
  Frame incoming_;
  size_t received_ = 0;
};

/// Followed by a release's number, this asks a worker for one job, with no warm-up.
inline constexpr std::string_view kOneShotFlag = "--one-shot=";

/// This makes a worker a runner, which starts external compilers. It reads no module itself, and so
/// is not confined.
inline constexpr std::string_view kRunnerFlag = "--runner";

/// A connected pair of sockets. One becomes a worker's standard input.
std::array<Descriptor, 2> worker_sockets();

}  // namespace hlod
