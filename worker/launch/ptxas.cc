#include "worker/launch/ptxas.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <mutex>
#include <thread>

#include "proto/protocol.h"
#include "support/blocking.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/process/capture.h"
#include "support/process/program.h"
#include "support/process/spawn.h"
#include "support/text.h"

namespace hlod {
namespace {

constexpr std::chrono::seconds kVersionTimeLimit{30};
constexpr std::chrono::seconds kVersionLasts{60};
constexpr int kPollMilliseconds = 20;
constexpr size_t kLongestComplaint = 2000;

/// ptxas does not inherit the environment, which could change its output.
Command ptxas_command(const std::string& program, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program);
  Command command{.program = program,
                  .arguments = std::move(arguments),
                  .environment = {std::string(kStandardPath)},
                  .inherits_environment = false};
  if (const std::string folder = environment_variable("TMPDIR"); !folder.empty()) {
    command.environment.push_back("TMPDIR=" + folder);
  }
  return command;
}

std::string search_for_ptxas() {
  const std::string home = environment_variable("CUDA_HOME");
  const std::string found = find_program("ptxas", home.empty() ? "" : home + "/bin");
  return found.empty() ? find_program("ptxas", "/usr/local/cuda/bin").string() : found;
}

std::string ask_ptxas_version(const std::string& program) {
  const Captured run = capture(ptxas_command(program, {"--version"}), kVersionTimeLimit);
  if (run.status == 0) return run.log;
  fail(Fault::environment, "{} --version {}{}", program, describe_exit(run.status), run.log_tail());
}

bool is_recent_enough(const std::string& version) {
  int major = 0, minor = 0;
  if (const size_t at = version.find("release "); at != version.npos) {
    std::sscanf(version.c_str() + at, "release %d.%d", &major, &minor);  // NOLINT(cert-err34-c)
  }
  return std::pair(major, minor) >= std::pair(12, 1);
}

/// A file with no name, so that nothing is left behind if this process is killed.
Descriptor make_memory_file() {
  Descriptor file(::memfd_create("ptxas", MFD_CLOEXEC));
  if (!file) fail(Fault::environment, "cannot make a file for ptxas: {}", describe_errno());
  return file;
}

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

Ptxas installed_ptxas() {
  static std::mutex mutex;
  static Ptxas known;
  static std::chrono::steady_clock::time_point asked;

  const std::string chosen = environment_variable("HLOD_PTXAS");
  if (chosen == "none") return {};
  const std::string program =
      chosen.empty() ? search_for_ptxas() : std::filesystem::absolute(chosen).string();
  if (program.empty()) return {};

  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) {
    about_to_block();
    lock.lock();
  }
  const std::string stamp = file_stamp(program);
  const auto now = std::chrono::steady_clock::now();
  if (program != known.program || stamp != known.stamp || now - asked > kVersionLasts) {
    about_to_block();
    known = {program, stamp, ask_ptxas_version(program)};
    asked = now;
  }
  if (is_recent_enough(known.version)) return known;
  if (chosen.empty()) return {};
  fail(Fault::environment, "HLOD_PTXAS names {}, which is no ptxas of CUDA 12.1 or later", chosen);
}

class Assembly::Run {
 public:
  Run(const std::string& program, const worker::Assembly& request, int index) : index_(index) {
    const Descriptor input = make_memory_file();
    if (!(std::ofstream(path_of(input)) << request.ptx(index) << std::flush)) {
      fail(Fault::environment, "cannot write a kernel for ptxas: {}", describe_errno());
    }
    Pipe log;
    Command command = ptxas_command(program, {fmt::format("-arch=sm_{}", request.architecture()),
                                              "-o", "/proc/self/fd/3", "/proc/self/fd/0"});
    command.descriptors = {input.get(), log.writer.get(), log.writer.get(), output_.get()};
    pid_ = spawn(command);
    log_ = std::move(log.reader);
  }
  Run(const Run&) = delete;

  ~Run() {
    if (pid_ == 0) return;
    ::killpg(pid_, SIGKILL);
    reap();
  }

  int log() const { return log_.get(); }

  /// Reads more of the log. Returns false at its end, which is when ptxas exits.
  bool read_log() {
    std::array<char, 4096> buffer;
    const ssize_t got = ::read(log_.get(), buffer.data(), buffer.size());
    if (got > 0 && complaint_.size() < kLongestComplaint) complaint_.append(buffer.data(), got);
    return got != 0;
  }

  worker::Cubin result(const std::string& program) {
    if (const int status = reap(); status != 0) {
      fail(Fault::environment, "{} {}: {}", program, describe_exit(status),
           as_utf8(complaint_.substr(0, kLongestComplaint)));
    }
    worker::Cubin cubin;
    cubin.set_index(index_);
    cubin.set_code(read_file(path_of(output_)));
    return cubin;
  }

 private:
  int reap() { return wait_for_exit(std::exchange(pid_, 0)); }

  const int index_;
  const Descriptor output_ = make_memory_file();
  Descriptor log_;
  std::string complaint_;
  pid_t pid_ = 0;
};

Assembly::Assembly(Ptxas ptxas, const std::string& request) : ptxas_(std::move(ptxas)) {
  request_.ParseFromString(request);
}

Assembly::~Assembly() = default;

std::optional<std::string> Assembly::next(const Channel::Tick& tick) {
  for (start_runs(); !running_.empty(); tick()) {
    const std::unique_ptr<Run> run = take_ended_run();
    if (!run) continue;
    if (file_stamp(ptxas_.program) != ptxas_.stamp) {
      throw protocol::Unavailable(
          fmt::format("{} was replaced during the compile: try again", ptxas_.program));
    }
    return run->result(ptxas_.program).SerializeAsString();
  }
  return std::nullopt;
}

void Assembly::start_runs() {
  const size_t at_once =
      std::max(std::min(request_.at_once(), std::thread::hardware_concurrency()), 1U);
  for (; running_.size() < at_once && started_ < request_.ptx_size(); ++started_) {
    running_.push_back(std::make_unique<Run>(ptxas_.program, request_, started_));
  }
}

std::unique_ptr<Assembly::Run> Assembly::take_ended_run() {
  std::vector<pollfd> logs;
  logs.reserve(running_.size());
  for (const auto& run : running_) logs.push_back({.fd = run->log(), .events = POLLIN});
  ::poll(logs.data(), logs.size(), kPollMilliseconds);
  for (size_t i = 0; i < logs.size(); ++i) {
    if (logs[i].revents == 0 || running_[i]->read_log()) continue;
    std::unique_ptr<Run> ended = std::move(running_[i]);
    running_.erase(running_.begin() + static_cast<ptrdiff_t>(i));
    return ended;
  }
  return nullptr;
}

}  // namespace hlod
